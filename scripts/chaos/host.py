"""What the campaign needs of Linux: a disk of its own, and a view of every process it started."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

_INSIDE = "DSH_CHAOS_NAMESPACE"
_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None, use_errno=True)


def enter_namespace() -> None:
    """Start this program again where it may mount, if the system allows that."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    if _INSIDE in os.environ or not shutil.which("unshare"):
        return
    if not subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, _INSIDE: "1"})


@contextmanager
def small_disk(folder: Path) -> Generator[bool]:
    """Mount 16 MiB on `folder`. False if that is not allowed, and it stays a plain folder."""
    folder.mkdir()
    target = bytes(folder)
    mounted = _INSIDE in os.environ and not _libc.mount(b"chaos", target, b"tmpfs", 0, b"size=16m")
    try:
        yield mounted
    finally:
        if mounted:
            _libc.umount2(target, 2)  # MNT_DETACH


def adopt_orphans() -> None:
    """Whatever dsh leaves behind becomes a child of this process, however it hid."""
    if _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot adopt orphans")


def survivors(patience: float) -> list[str]:
    """The command lines of the children that do not end in time. They are then killed."""
    deadline, found = time.monotonic() + patience, dict[int, str]()
    with suppress(ChildProcessError):  # none is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in _children() if time.monotonic() > deadline else ():
                found.setdefault(pid, Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " "))
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.005)
    return list(found.values())


def _children() -> list[int]:
    found: list[int] = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(status.read_bytes().rpartition(b") ")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found
