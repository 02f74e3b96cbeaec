"""Finds and signals all that a command started. Run as a script, it clears up after a dead dsh.

A family is a POSIX session. On Linux it also holds whatever left the session but still carries
the family's mark in its environment, as daemons do. This file imports only the standard library.
"""

import marshal
import os
import signal
import sys
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

HAS_PROC = os.path.exists("/proc/self/stat")
CHORES_AT = 1 << 16  # in the reaper's file, after the line of live families


def members(leaders: Collection[int], mark: bytes, since: int | None = None) -> list[int]:
    """Targets for `os.kill`. With `since`, only processes younger than that one are looked at."""
    if not HAS_PROC:
        return [-leader for leader in leaders if send([-leader], 0)]
    found: list[int] = []
    for _ in range(3):  # one that forks and exits during the search hands over to a newer one
        last = _last_pid()
        recent = since is not None and 0 <= last - since < 256
        pids = range((since or 0) + 1, last + 1) if recent else _all_pids()
        found = [pid for pid in pids if _belongs(pid, leaders, mark)]
        if found or not pids or _last_pid() == last:
            break
    return found


def send(targets: Iterable[int], number: int) -> int:
    """How many were reached."""
    reached = 0
    for target in targets:
        with suppress(OSError):
            os.kill(target, number)
            reached += 1
    return reached


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _last_pid() -> int:
    return int(_read("/proc/loadavg").rpartition(b" ")[2] or -1)


def _belongs(pid: int, leaders: Collection[int], mark: bytes) -> bool:
    try:
        related = os.getsid(pid) in leaders or mark in _read(f"/proc/{pid}/environ")
    except OSError:
        return False
    return related and _read(f"/proc/{pid}/stat").rpartition(b") ")[2][:1] not in b"ZX"


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _clear_up(mark: bytes) -> None:
    words = os.pread(1, CHORES_AT, 0).partition(b"\n")[0].split()
    leaders = {int(word) for word in words if word.isdigit()}
    send(members(leaders, mark), signal.SIGTERM)
    started = time.monotonic()
    while (left := members(leaders, mark)) and (waited := time.monotonic() - started) < 5:
        if waited > 0.5:
            send(left, signal.SIGKILL)
        time.sleep(0.02)
    if b"chores" in words:
        import subprocess

        for argv, stdin in reversed(marshal.loads(os.pread(1, os.fstat(1).st_size, CHORES_AT))):
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run(argv, input=stdin, stdout=subprocess.DEVNULL, timeout=600)


if __name__ == "__main__":
    _clear_up(sys.argv[1].encode())
