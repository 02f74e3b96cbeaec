"""The `dsh` command."""

import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # Start-up makes many objects and no garbage. `run` switches the collector on again.
    gc.disable()
    from ._cli import dispatch

    status = dispatch(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Plugins have cleaned up. A thread that one left behind must not keep the process alive.
    os._exit(status)
