"""The two ways to cut a stream into messages. Memory stays bounded, whatever comes."""

import re
from typing import Protocol

from dsh.core import DshError

MAX_FRAME = 32 * 1024**2
_CHUNK = 256 * 1024


class Reader(Protocol):
    async def read(self, n: int, /) -> bytes: ...


class Oversized(DshError):
    """A frame has been skipped. `head` is how it began."""

    def __init__(self, limit: int, head: bytes) -> None:
        super().__init__(f"a message was over the limit of {limit:,} bytes. Send less at a time.")
        self.head = head


class Frames(Protocol):
    async def read(self) -> bytes | None:
        """The next message, or None at the end of the stream. May raise Oversized."""
        ...

    def wrap(self, message: bytes) -> bytes: ...


class LineFrames:
    """One message a line."""

    def __init__(self, reader: Reader, limit: int = MAX_FRAME) -> None:
        self._reader = reader
        self._limit = limit
        self._buffer = bytearray()

    def wrap(self, message: bytes) -> bytes:
        return message + b"\n"

    async def read(self) -> bytes | None:
        buffer, searched, head = self._buffer, 0, b""
        while (end := buffer.find(b"\n", searched)) < 0:
            if len(buffer) > self._limit:
                head = head or bytes(buffer[:256])
                buffer.clear()
            searched = len(buffer)
            if not await self._fill():
                if not buffer and not head:
                    return None
                buffer += b"\n"
        line = self._take(end + 1)
        if head or end > self._limit:
            raise Oversized(self._limit, head or line[:256])
        return line

    async def _fill(self) -> bool:
        self._buffer += (data := await self._reader.read(_CHUNK))
        return bool(data)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


class HeaderFrames(LineFrames):
    """Each message follows a Content-Length header, as in the Language Server Protocol."""

    def wrap(self, message: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%b" % (len(message), message)

    async def read(self) -> bytes | None:
        size: int | None = None
        while (line := await super().read()) is not None:
            if found := re.search(rb"(?i)content-length: *(\d{1,18})", line):
                size = int(found[1])
            elif size is not None and not line.strip():
                return await self._body(size)
        return None

    async def _body(self, size: int) -> bytes | None:
        left, head = size, b""
        while len(self._buffer) < left:
            if size > self._limit:
                head, left = head or bytes(self._buffer[:256]), left - len(self._buffer)
                self._buffer.clear()
            if not await self._fill():
                return None
        body = self._take(left)
        if size > self._limit:
            raise Oversized(self._limit, head or body[:256])
        return body
