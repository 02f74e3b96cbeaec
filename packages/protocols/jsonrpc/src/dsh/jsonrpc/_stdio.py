"""Takes stdin and stdout for a protocol, so that nothing else in the process can reach them."""

import asyncio
import os
import stat
import sys
from collections.abc import Callable
from typing import Any

from ._frames import LineFrames
from ._peer import Peer


class _Stream:
    def __init__(self, original: int, stand_in: int) -> None:
        self._fd = os.dup(original)
        os.dup2(stand_in, original)
        mode = os.fstat(self._fd).st_mode
        self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        if self._is_pipe:
            os.set_blocking(self._fd, False)

    async def read(self, n: int, /) -> bytes:
        loop = asyncio.get_running_loop()
        if not self._is_pipe:  # a file cannot be polled, and a terminal's mode is not ours to set
            return await asyncio.to_thread(os.read, self._fd, n)
        await self._ready(loop.add_reader, loop.remove_reader)
        return os.read(self._fd, n)

    async def write(self, data: bytes) -> None:
        loop, rest = asyncio.get_running_loop(), memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:
                await self._ready(loop.add_writer, loop.remove_writer)

    async def _ready(self, watch: Callable[..., Any], unwatch: Callable[[int], Any]) -> None:
        ready = asyncio.Event()
        watch(self._fd, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(self._fd)


def claim_stdio() -> Callable[[], Peer]:
    """From now on, what is printed goes to stderr. Returns a maker of peers on the real streams."""
    with open(os.devnull, "rb") as nothing:
        frames, out = LineFrames(_Stream(0, nothing.fileno())), _Stream(1, 2)
    sys.stdout = sys.stderr
    return lambda: Peer(frames, out.write)
