"""Ends the harness's commands if it dies, by kill -9 too, and then does the chores that it left.

A shell waits for the end of a pipe that only the harness holds, and then runs `_family`. The
list of live families is in a nameless file, so keeping it current wakes nobody.
"""

import marshal
import os
import subprocess
import sys
import tempfile
from functools import cache

from . import _family

_WAIT = 'trap "" HUP INT TERM; read -r _; read -r live <&1; test -z "$live" || exec "$@"'


class Reaper:
    def __init__(self) -> None:
        self.variable = f"DSH_FAMILY_{os.urandom(6).hex()}"
        self._leaders: set[int] = set()
        self._chores: dict[str, tuple[list[str], bytes]] = {}
        self._list, path = tempfile.mkstemp()
        os.unlink(path)
        self._waiter = self._start()

    def expect(self) -> None:
        """A process is about to start, and until its id is known only its mark can find it."""
        if self._waiter.poll() is not None:
            self._waiter = self._start()
        self._publish("starting")

    def add(self, leader: int) -> None:
        self._leaders.add(leader)
        self._publish()

    def discard(self, leader: int) -> None:
        self._leaders.discard(leader)
        self._publish()

    def bequeath(self, name: str, argv: list[str], stdin: bytes = b"") -> None:
        """Have a program run, unconfined and with no environment, once the commands are gone."""
        self._chores[name] = (argv, stdin)
        self._publish_chores()

    def revoke(self, name: str) -> None:
        if self._chores.pop(name, None):
            self._publish_chores()

    def _publish_chores(self) -> None:
        os.pwrite(self._list, marshal.dumps(list(self._chores.values())), _family.CHORES_AT)
        self._publish()

    def _publish(self, *more: str) -> None:
        more += ("chores",) * bool(self._chores)
        os.pwrite(self._list, " ".join([*map(str, self._leaders), *more]).encode() + b"\n", 0)

    def _start(self) -> "subprocess.Popen[bytes]":
        script = [sys.executable, "-I", "-S", _family.__file__, f"{self.variable}="]
        return subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "dsh-reaper", *script],
            stdin=subprocess.PIPE,
            stdout=self._list,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
            start_new_session=True,
        )


reaper = cache(Reaper)
