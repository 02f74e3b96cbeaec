"""The last thing that the process does: say how to resume, and perhaps do so at once."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from dsh.agent import Agent
from dsh.core import Host, printable

# The log holds what these chose, and the user may have changed it since.
_LOGGED = (
    *("--model", "--effort", "--permission", "--preset", "--plan"),
    *("--goal", "--goal-check", "--image"),
)
_OWN = ("prompt", "--continue", "--resume", "--workspace")


class Farewell:
    """Call it once every plugin has stopped, so that logs are closed and processes are gone."""

    def __init__(self, host: Host) -> None:
        self.agent: Agent | None = None
        self.restart = False
        self._host = host

    def __call__(self) -> None:
        if not (agent := self.agent):
            return
        host, stored = self._host, not agent.discarded
        words = [] if host.profile == "terminal" else ["--profile", host.profile]
        words += [word for path in host.patches for word in ("--patch", str(path))]
        words += ["--safe"] * host.safe
        if stored:
            words += ["--resume", agent.id]
            with suppress(OSError):
                print(printable(f"\nTo go on: {shlex.join(['dsh', *words])}"), flush=True)
        if self.restart:
            dropped = (*_OWN, *(_LOGGED if stored else ()))
            for name, value in host.flags.items():
                words += _spelled(name, value) if name not in dropped else ()
            words += ["--trust"] * host.trust.everything + ["--workspace", agent.cwd]
            os.execv(sys.executable, [sys.executable, "-P", "-m", "dsh.launcher", "run", *words])


def _spelled(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield name.split("/")[0 if value else -1]
    else:
        values = cast("tuple[object, ...]", value) if isinstance(value, tuple) else (value,)
        yield from (f"{name}={it}" for it in values)
