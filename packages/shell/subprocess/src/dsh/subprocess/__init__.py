"""Contract for processes. Each acts for the workplace that is bound when it is spawned.

A process and all that it starts are one family. The family ends when the process does, when it
is killed, and when the harness dies. It does not end when a plugin reloads.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, Self

import msgspec

from dsh.core import DshError, service
from dsh.workplace import World

Signal = Literal["INT", "TERM", "KILL", "HUP", "QUIT", "TSTP", "CONT"]
GRACE = 3.0  # seconds from TERM to KILL


class Size(NamedTuple):
    columns: int
    rows: int


class Command(msgspec.Struct, frozen=True):
    argv: Sequence[str]
    cwd: str | None = None  # relative to the workspace, which is the default
    env: Mapping[str, str] = {}  # added to the world's own, from which secrets are removed
    stdin: bool = False  # keep a pipe open for `write`; otherwise input is empty
    merge_stderr: bool = False
    pty: Size | None = None  # a controlling terminal; implies `stdin` and `merge_stderr`
    sandboxed: bool = True  # False only where the model cannot choose what runs


class Exit(NamedTuple):
    code: int  # minus the signal's number, if one ended it
    strays: int = 0  # processes that it left running, and that were stopped


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes


class SpawnError(DshError):
    """The program could not be started, or the world is out of reach."""


class Reader(Protocol):
    """The part of asyncio.StreamReader that every world offers. Unread output holds the writer."""

    async def read(self, n: int = -1, /) -> bytes: ...
    async def readline(self) -> bytes: ...
    async def readexactly(self, n: int, /) -> bytes: ...


class Process(ABC):
    """Its holder must see it end, or kill it. `async with` does that."""

    pid: int | None
    stdout: Reader
    stderr: Reader  # empty when merged

    @abstractmethod
    async def write(self, data: bytes) -> None:
        """Send input. Raises BrokenPipeError if the process no longer takes any."""

    @abstractmethod
    async def close_stdin(self) -> None: ...

    @abstractmethod
    async def resize(self, size: Size) -> None: ...

    @abstractmethod
    async def signal(self, name: Signal) -> None:
        """Signal its process group; on a terminal, the group in the foreground."""

    @abstractmethod
    async def wait(self) -> Exit:
        """Wait until the family is gone. Safe to cancel and repeat. Output stays readable."""

    @abstractmethod
    async def kill(self, grace: float = GRACE) -> Exit:
        """End the family: TERM, then KILL after `grace` seconds. Harmless once it has ended."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()


@service("subprocess")
class Subprocess(ABC):
    world: World

    @abstractmethod
    async def spawn(self, command: Command) -> Process:
        """Raises SpawnError; and DshError if no workplace is bound."""

    async def run(self, command: Command, stdin: bytes | None = None) -> Finished:
        """Run to the end, with all output in memory. Limit the time with `asyncio.timeout`."""
        if stdin is not None:
            command = msgspec.structs.replace(command, stdin=True)
        async with await self.spawn(command) as process:
            out, err, _ = await asyncio.gather(
                process.stdout.read(), process.stderr.read(), _feed(process, stdin)
            )
            return Finished((await process.wait()).code, out, err)


async def _feed(process: Process, data: bytes | None) -> None:
    if data is not None:
        try:
            await process.write(data)
            await process.close_stdin()
        except BrokenPipeError:
            return  # a program need not read its input
