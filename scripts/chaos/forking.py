"""Starts dsh as a fork of this process, with its modules loaded: imports are most of a run."""

import gc
import importlib
import os
import sys
import tempfile
import traceback
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dsh.launcher import main
from dsh.testing import Cli, Process

_LATE = ("aiohttp", "cattrs", "mcp", "sqlite3", "watchfiles", "dsh.launcher._cli")


def preload() -> None:
    advertised = [it for name in ("dsh.plugins", "dsh.commands") for it in entry_points(group=name)]
    for name in (*_LATE, *(it.module for it in advertised)):
        with suppress(ImportError):  # of an extra that is not installed
            importlib.import_module(name)
    gc.freeze()


class ForkingCli(Cli):
    def start(self, *arguments: str | Path, env: object = None, **options: Any) -> Process:
        def become_dsh() -> None:
            gc.freeze()  # or garbage would close descriptors that have been reused
            os.closerange(3, 1 << 16)
            os.environ.clear()
            os.environ.update(self.user.env)
            tempfile.tempdir = None
            sys.argv = ["dsh", *map(str, arguments)]
            try:
                main()
            except BaseException:
                traceback.print_exc()
            os._exit(1)

        return super().start(*arguments, preexec_fn=become_dsh, restore_signals=False, **options)
