"""One connection to the helper. Once it is lost it stays lost, and all that waits on it fails."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, Protocol

from dsh.core import DshError, explain

from ._frames import READY, Message, frame, take_frames

PING, SILENCE = 10.0, 40.0  # seconds
_PIECE = 1 << 18
# By name, since the numbers differ between systems.
_ERRORS = {
    it.__name__: it
    for it in (FileNotFoundError, NotADirectoryError, IsADirectoryError, BrokenPipeError)
}


class Unreachable(DshError):
    """The other machine cannot be reached, or the connection broke."""


class Channel(Protocol):
    """The input and output of a command on the other machine. Any exception means it is lost."""

    async def read(self) -> bytes:
        """Nothing at the end."""
        ...

    async def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """End its input, and give the last of its stderr. Never raises, and is quick."""
        ...


class Link:
    def __init__(self, channel: Channel, name: str) -> None:
        self.lost: str | None = None
        # They hear a process's messages; and None if the link is lost.
        self.listeners: dict[int, Callable[[Message | None, bytes], None]] = {}
        self.numbers = itertools.count(1)
        self._channel = channel
        self._name = name
        self._buffer = bytearray()
        self._pending: dict[int, asyncio.Future[tuple[Message, bytes] | None]] = {}
        self._outbox = bytearray()
        self._queued = asyncio.Event()
        self._progress = time.monotonic()
        self._running: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()

    async def open(self, payload: bytes) -> None:
        await self._channel.write(payload)
        while READY not in self._buffer:
            if not (data := await self._channel.read()):
                raise EOFError
            self._buffer = self._buffer[-len(READY) :] + data
        self._buffer = self._buffer.partition(READY)[2]
        self._running = asyncio.create_task(self._run(), name=f"link to {self._name}")

    async def close(self) -> None:
        self._stop.set()
        if self._running:
            await self._running

    def tell(self, operation: str, *arguments: object) -> None:
        self._send(None, operation, arguments, None)

    async def ask(self, operation: str, *arguments: object, body: bytes | None = None) -> Any:
        """The result. Raises Unreachable, or the helper's error as an OSError."""
        if self.lost:
            raise Unreachable(self.lost)
        number = next(self.numbers)
        waiting = self._pending[number] = asyncio.get_running_loop().create_future()
        self._send(number, operation, arguments, body)
        try:
            answer = await waiting
        finally:
            del self._pending[number]
        if answer is None:
            raise Unreachable(self.lost)
        reply, data = answer
        if error := reply.get("error"):
            raise _ERRORS.get(error[0], OSError)(error[1])
        return reply.get("result", data)

    def _send(self, number: int | None, do: str, arguments: object, body: bytes | None) -> None:
        if not self.lost:
            message = {"id": number, "do": do, "with": arguments, "body": body is not None}
            self._outbox += frame(message, body or b"")
            self._queued.set()

    async def _run(self) -> None:
        parts = (self._receive(), self._transmit(), self._watch(), self._stop.wait())
        tasks = [asyncio.ensure_future(it) for it in parts]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            errors = [error for it in done if (error := it.exception())]
            why = (str(errors[0]) or explain(errors[0])) if errors else "it was closed"
            self.lost = (
                f"the connection to {self._name} was lost ({why.rstrip('.')}). Its commands and "
                "terminals have ended, perhaps with part of their effect; a file that was being "
                "written is whole, old or new. The next call connects again."
            )
            for waiting in self._pending.values():
                if not waiting.done():
                    waiting.set_result(None)
            while self.listeners:
                self.listeners.popitem()[1](None, b"")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._channel.close()

    async def _receive(self) -> None:
        while data := await self._channel.read():
            self._progress = time.monotonic()
            self._buffer += data
            for message, body in take_frames(self._buffer):
                if listener := self.listeners.get(message.get("process", 0)):
                    listener(message, body)
                elif (waiting := self._pending.get(message.get("id", 0))) and not waiting.done():
                    waiting.set_result((message, body))
            await asyncio.sleep(0)  # lets readers keep up, or say that they cannot

    async def _transmit(self) -> None:
        while await self._queued.wait():
            self._queued.clear()
            while piece := bytes(self._outbox[:_PIECE]):
                del self._outbox[:_PIECE]
                await self._channel.write(piece)
                if len(piece) == _PIECE:  # a ping may be waiting behind a long upload
                    self._progress = time.monotonic()

    async def _watch(self) -> None:
        silent = 0.0  # counted in pings, so that time in which dsh was suspended is left out
        while silent < SILENCE:
            self._send(0, "ping", (), None)
            before = self._progress
            await asyncio.sleep(PING)
            silent = silent + PING if self._progress == before else 0
        raise TimeoutError(f"no answer for {silent:g} s")
