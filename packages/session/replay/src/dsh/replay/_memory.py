"""Logs that are only in memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh.core import ConfigError, read_small
from dsh.session import Header, Journal, Session, Stored, read_header

MAX_BYTES = 512 * 1024**2


class MemoryJournal:
    path = None
    repairs = ()

    def __init__(self, lines: list[bytes]) -> None:
        self._lines = lines
        self._scanned = 0

    def scan(self) -> Iterator[bytes]:
        while self._scanned < len(self._lines):
            self._scanned += 1
            yield self._lines[self._scanned - 1]

    def line(self, index: int) -> bytes:
        return self._lines[index]

    def append(self, line: bytes) -> None:
        self._lines.append(line)
        self._scanned += 1

    async def sync(self) -> None: ...

    def close(self) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self._logs: dict[str, list[bytes]] = {}

    def create(self, header: Header) -> Journal:
        return MemoryJournal(self._logs.setdefault(header.id, []))

    def open(self, session_id: str, *, write: bool) -> Journal:
        if session_id not in self._logs:
            raise ConfigError(f"there is no session {session_id!r} in a replay.")
        return MemoryJournal(self._logs[session_id])

    def list(self, cwd: str | None = None) -> Sequence[Stored]:
        return ()

    def header_line(self, session_id: str) -> bytes:
        return self.open(session_id, write=False).line(0)

    def delete(self, session_id: str) -> None:
        self._logs.pop(session_id, None)


def read_log(path: Path) -> Session:
    """A log file from anywhere, such as an export."""
    try:
        lines = read_small(path, MAX_BYTES).removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    journal = MemoryJournal(lines)
    if (header := read_header(next(journal.scan(), b""), path.stem)) is None:
        raise ConfigError(
            f"{path} is not a log in UTF-8. Make one with `dsh session export -o FILE.jsonl`."
        )
    session = Session(header, journal)
    session.catch_up()
    return session
