"""Contract for output that is too large to show: the model gets its head, its tail and a path."""

from typing import Protocol

from dsh.core import DshError, service
from dsh.fs import UNDECODED, decode

LIMIT = 48_000  # bytes of output that are shown, which leaves a result room for notes


class SpillFile(Protocol):
    size: int  # what it holds, which is less than what was written once it is full

    def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """Its path, for the tools of the bound workplace."""
        ...


@service("spill")
class Spills(Protocol):
    def open(self, session_id: str) -> SpillFile:
        """A new file, which is kept for as long as the session's log."""
        ...


class Capture:
    """Collects a stream of any length in bounded memory."""

    def __init__(self, spills: Spills | None, session_id: str, limit: int = LIMIT) -> None:
        self.size = 0  # bytes not yet taken
        self.recent = b""  # the end of the stream, taken or not, for screens
        self._spills = spills
        self._session_id = session_id
        self._limit = limit
        self._head = b""
        self._tail = b""
        self._file: SpillFile | None = None

    def write(self, data: bytes | str) -> None:
        if isinstance(data, str):
            data = data.encode(errors="replace")
        self.size += len(data)
        self.recent = (self.recent + data[-2000:])[-2000:]
        if self.size <= self._limit:
            self._tail += data
            return
        if not self._head:
            data, self._tail = self._tail + data, b""
            self._head = data[: self._limit // 4]
            self._file = self._spills.open(self._session_id) if self._spills else None
        if self._file:
            self._file.write(data)
        room = self._limit - len(self._head)
        self._tail = data[-room:] if len(data) >= room else (self._tail + data)[-room:]

    async def take(self, encoding: str | None = None) -> str:
        """What came since the last call, as text."""
        size, head, tail, file = self.size, self._head, self._tail, self._file
        self.size, self._head, self._tail, self._file = 0, b"", b"", None
        if not head:
            text, escaped = decode(tail, encoding)
        else:
            # A cut may split a character: up to three bytes, of four characters each when escaped.
            first, last = decode(head, encoding)[0][:-12], decode(tail, encoding)[0][12:]
            first = first[: first.rfind("\n", -500) + 1 or None]
            last = last[last.find("\n", 0, 500) + 1 :]
            note = f"[The middle of {size:,} bytes is left out. {await _whereabouts(file, size)}]"
            text = f"{first.removesuffix(chr(10))}\n{note}\n{last}"
            escaped = decode(head, encoding)[0][:-12].count("\\x") > head.count(b"\\x")
        return f"{text}\n[{UNDECODED}]" if escaped else text


async def _whereabouts(file: SpillFile | None, size: int) -> str:
    if file is None:
        return "It was not kept."
    try:
        path = await file.close()
    except DshError as error:
        return f"It was not kept: {error}"
    if file.size < size:
        return f"The first {file.size:,} bytes are in {path}"
    return f"Read or grep the whole in {path}"
