"""One bash that takes command after command on a pipe, and marks the end of each.

It is interactive, as only then does an interrupt or a syntax error end the command and not the
shell. Its own stderr, which gets prompts and traces of the marks, is dropped.
"""

import asyncio
import os
import re
from contextlib import suppress
from typing import Self

from dsh.core import DshError
from dsh.subprocess import GRACE, Exit, Process
from dsh.workplace import World

# In bubblewrap's namespace the shell takes a process group of its own, so on Linux a parent
# passes signals on. Elsewhere it must stay in ours, as that group is all that a kill reaches.
START = """
exec 97>&1 2>/dev/null
set -- env HISTFILE= bash --noprofile --norc --noediting +H +m -i
[ -d /proc/self ] || exec "$@"
set -m; "$@" & set +m
trap 'kill -INT -- -$!' INT; trap 'kill -HUP -- -$!' HUP TERM
while wait $!; code=$?; kill -0 $!; do :; done
exit $code
"""


class Bash:
    def __init__(self, process: Process, world: World) -> None:
        self.process = process
        self.world = world
        self.folder: str | None = None
        self.rest = b""  # output that came after the last mark
        self._exit = asyncio.ensure_future(self._wait())

    @property
    def ended(self) -> bool:
        return self._exit.done()

    async def run(self, command: str, folder: str | None) -> "Turn":
        mark = os.urandom(12).hex()
        move = ""
        if folder and folder != self.folder:
            # In any other folder the command could do harm.
            gone = _quoted(f"The command was not run, as {folder} is gone. Check where you are.")
            move = f"{{ builtin cd {_quoted(folder)} || ! builtin echo {gone} >&97; }} && "
            self.folder = folder
        lines = (
            f"{move}builtin eval -- {_quoted(command)} </dev/null >&97 2>&97\n"
            f"builtin printf '{mark}%d %s\\0' $? \"$PWD\" >&97\n"
        )
        turn = Turn(self, mark.encode())
        try:
            await self.process.write(lines.encode())
        except BaseException as error:  # half a command must not be taken for a whole one
            await self.close()
            if isinstance(error, BrokenPipeError):
                await self.process.wait()  # raises if the world is lost: the command may have run
            raise
        return turn

    async def close(self) -> Exit:
        with suppress(DshError):
            await self.process.signal("HUP")  # it ignores TERM
            await self.process.kill()
        return await self._exit

    async def _wait(self) -> Exit:
        try:
            return await self.process.wait()
        except DshError:
            return Exit(-1)


class Turn:
    """One command: its output up to the mark, and its exit code."""

    def __init__(self, bash: Bash, mark: bytes) -> None:
        self.stdout = self
        self._bash = bash
        self._mark = mark
        self._exit: Exit | None = None
        self._done = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async def drain() -> None:
            while await self.read():
                pass

        if not self._done.is_set():
            with suppress(DshError):
                await asyncio.gather(self.kill(), drain())

    async def read(self, n: int = -1, /) -> bytes:
        bash = self._bash
        while not self._done.is_set():
            before, mark, after = bash.rest.partition(self._mark)
            if mark and (status := re.match(rb"(\d+) ([^\0]*)\0", after)):
                bash.rest, bash.folder = after[status.end() :], os.fsdecode(status[2])
                self._finish(Exit(int(status[1])))
                return before
            # What may be the start of the mark is held back.
            held = (k for k in range(len(self._mark), 0, -1) if before.endswith(self._mark[:k]))
            if safe := len(before) - (0 if mark else next(held, 0)):
                data, bash.rest = bash.rest[:safe], bash.rest[safe:]
                return data
            if not (more := await bash.process.stdout.read(1 << 18)):
                await bash.process.wait()  # raises if the world is lost
                self._finish(await bash.close())
                return before
            bash.rest += more
        return b""

    async def wait(self) -> Exit:
        await self._done.wait()
        return self._exit or Exit(0)

    async def kill(self) -> Exit:
        """Interrupt it, as Ctrl-C would. If that does not help, the shell goes with it."""
        for _ in range(3):  # bash ignores one that comes just as a program ends by itself
            if not self._done.is_set():
                await self._bash.process.signal("INT")
                with suppress(TimeoutError):
                    async with asyncio.timeout(GRACE / 3):
                        await self._done.wait()
        return await (self.wait() if self._done.is_set() else self._bash.close())

    def _finish(self, ended: Exit) -> None:
        self._exit = ended
        self._done.set()


def _quoted(text: str) -> str:
    """One line of ASCII, so that no locale or newline can change how it is read."""
    data = text.encode(errors="surrogateescape")
    escaped = re.sub(rb"[^ -~]|['\\]", lambda byte: b"\\x%02x" % byte[0][0], data)
    return f"$'{escaped.decode()}'"
