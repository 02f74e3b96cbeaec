"""One session's log.

An event is written before anyone hears of it. Only an index stays in memory: old events are read
back from the journal, so a long session costs about as much as a short one.
"""

import asyncio
import sys
import time
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol, TypeVar

import msgspec

from dsh.core import Context, DshError

from ._records import FORMAT, Event, Header, Record, encode_line
from ._store import Journal

R = TypeVar("R", bound=Record)
_RECENT = 64
_SLICE = 1000
_envelope = msgspec.json.Decoder(Event[msgspec.Raw]).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Projection(Protocol):
    """A view that is built by applying events in order. Its class takes no arguments."""

    @property
    def READS(self) -> tuple[type[Record], ...]: ...

    def apply(self, event: Event[Any]) -> None: ...


P = TypeVar("P", bound=Projection)


class _View:
    def __init__(self, cls: type[Projection]) -> None:
        self.cls = cls
        self.state = cls()
        self.kinds = {kind.TYPE: kind for kind in self.state.READS}
        self.cursor = 0


class _Version(msgspec.Struct):
    version: int


def read_header(line: bytes, session_id: str) -> Header | None:
    """None if the line is damaged."""
    try:
        if (version := msgspec.json.decode(line, type=_Version).version) > FORMAT:
            raise DshError(
                f"session {session_id} has log format {version}, and this dsh reads up to "
                f"{FORMAT}. Upgrade dsh to open it."
            )
        return msgspec.structs.replace(msgspec.json.decode(line, type=Header), id=session_id)
    except _UNREADABLE:
        return None


class Session:
    """Get one from `Sessions`. A position counts readable events from 0."""

    def __init__(
        self,
        header: Header,
        journal: Journal,
        announce: "Callable[[Session, Event[Record]], None] | None" = None,
    ) -> None:
        self.header = header
        self.id = header.id
        self.journal = journal
        self.damaged: list[int] = []  # numbers of the lines that were skipped, from 1
        self.next_seq = 0
        self.ctx: Context | None = None  # in whose scope its events are told, if not the root
        self._announce = announce
        self._types: list[str] = []
        self._lines = array("L")
        self._seqs: list[int] = []
        self._line_count = 1
        self._last: dict[str, int] = {}
        self._latest: dict[str, Record] = {}
        self._recent: deque[Event[Record]] = deque(maxlen=_RECENT)
        self._views: dict[str, _View] = {}
        self._unannounced: deque[Event[Record]] = deque()

    def __len__(self) -> int:
        return len(self._types)

    def __bool__(self) -> bool:
        return True

    def catch_up(self, most: int | None = None) -> bool:
        """Take in the lines that the journal has gained, or `most` of them. True if it took any."""
        known = self._line_count
        for line in islice(self.journal.scan(), most):
            try:
                event = _envelope(line)
            except _UNREADABLE:
                self._line_count += 1
                self.damaged.append(self._line_count)
            else:
                self._index(sys.intern(event.type), event.seq)
                self._latest.pop(event.type, None)
                self._recent.clear()
        return self._line_count > known

    def append(self, record: R) -> Event[R]:
        if self._announce is None:
            raise DshError(f"session {self.id} is not open for writing.")
        event = Event(record.TYPE, self.next_seq, time.time_ns() // 1000 / 1000, record)
        line, mended = encode_line(event)
        if mended:
            event = _typed(line, type(record))
        self.journal.append(line)
        self._index(event.type, event.seq)
        self._latest[event.type] = event.data
        self._recent.append(event)
        # A listener may append too; all of them still hear events in order.
        self._unannounced.append(event)
        if len(self._unannounced) == 1:
            while self._unannounced:
                try:
                    self._announce(self, self._unannounced[0])
                finally:
                    self._unannounced.popleft()
        return event

    async def sync(self) -> None:
        await self.journal.sync()

    def close(self) -> None:
        self._announce = None
        self.journal.close()

    def latest(self, kind: type[R]) -> R | None:
        """The last record of that type: the way to keep a setting in the log."""
        if not isinstance(known := self._latest.get(kind.TYPE), kind):
            position = self._last.get(kind.TYPE)
            if position is None or (event := self._event(position, kind)) is None:
                return None
            known = self._latest[kind.TYPE] = event.data
        return known

    def follows(self, kind: type[Record], other: type[Record]) -> bool:
        """Whether the last record of `kind` came after all of `other`."""
        return self._last.get(kind.TYPE, -1) > self._last.get(other.TYPE, -1)

    def project(self, cls: type[P]) -> P:
        """The projection, up to date. Only events since the last call are applied."""
        state: Any = self._advance(cls, sys.maxsize).state
        return state

    async def prepare(self, cls: type[Projection]) -> None:
        """Bring a projection up to date in slices, so that a long log holds up no other work."""
        while self._advance(cls, _SLICE).cursor < len(self):
            await asyncio.sleep(0)

    def _advance(self, cls: type[Projection], most: int) -> _View:
        key = f"{cls.__module__}.{cls.__qualname__}"
        view = self._views.get(key)
        if view is None or view.cls is not cls:
            view = self._views[key] = _View(cls)
        types, kinds, stop = self._types, view.kinds, view.cursor + most
        while (position := view.cursor) < len(types) and position < stop:
            view.cursor += 1
            if (kind := kinds.get(types[position])) and (event := self._event(position, kind)):
                view.state.apply(event)
        return view

    def read(self, *kinds: type[R], start: int = 0, stop: int | None = None) -> Iterator[Event[R]]:
        """The events of those types, between two positions."""
        by_type = {kind.TYPE: kind for kind in kinds}
        for position in range(start, len(self) if stop is None else stop):
            kind = by_type.get(self._types[position])
            if kind and (event := self._event(position, kind)):
                yield event

    def raw(self, start: int = 0, stop: int | None = None) -> Iterator[Event[Any]]:
        """All events as plain JSON data, those of plugins that are gone too."""
        for line in self.lines(start, stop):
            try:
                yield msgspec.json.decode(line, type=Event[Any])
            except _UNREADABLE:
                continue

    def lines(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """The readable events as they are stored."""
        return map(self.journal.line, self._lines[start:stop])

    @property
    def types(self) -> Sequence[str]:
        """The type of the event at each position."""
        return self._types

    def position(self, seq: int) -> int:
        """Of the event with that seq, or else of the first one after it."""
        return bisect_left(self._seqs, seq)

    def seed(self, line: bytes) -> None:
        """Append an event that another session stored, as it is and unannounced."""
        event = _envelope(line)
        self.journal.append(line)
        self._index(sys.intern(event.type), event.seq)

    def _index(self, kind: str, seq: int) -> None:
        self._last[kind] = len(self._types)
        self._types.append(kind)
        self._lines.append(self._line_count)
        self._seqs.append(seq)
        self._line_count += 1
        self.next_seq = max(self.next_seq, seq + 1)

    def _event(self, position: int, kind: type[R]) -> Event[R] | None:
        if (back := position - len(self._types)) >= -len(self._recent):
            recent: Event[Any] = self._recent[back]
            if isinstance(recent.data, kind):
                return recent
        try:
            return _typed(self.journal.line(self._lines[position]), kind)
        except _UNREADABLE:
            if (number := self._lines[position] + 1) not in self.damaged:
                self.damaged.append(number)
            return None


def _typed(line: bytes, kind: type[R]) -> Event[R]:
    event = _envelope(line)
    return Event(event.type, event.seq, event.time, msgspec.json.decode(event.data, type=kind))
