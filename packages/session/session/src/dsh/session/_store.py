"""Where logs are kept. A store knows lines, not what they mean."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from dsh.core import service

from ._records import Header


class Journal(Protocol):
    """One open log. Line 0 is the header."""

    @property
    def path(self) -> Path | None: ...

    @property
    def repairs(self) -> Sequence[str]:
        """What opening it had to set aside, in words for the user."""
        ...

    def scan(self) -> Iterator[bytes]:
        """The lines not yet scanned or appended."""
        ...

    def line(self, index: int) -> bytes: ...

    def append(self, line: bytes) -> None:
        """Write the line whole, so that it survives the process; or raise, and write none of it."""
        ...

    async def sync(self) -> None:
        """Make what was written survive the machine."""
        ...

    def close(self) -> None: ...


class Stored(NamedTuple):
    id: str
    modified: float  # seconds since 1970
    size: int


@service("session-store")
class SessionStore(Protocol):
    def create(self, header: Header) -> Journal:
        """An empty journal, locked for writing."""
        ...

    def open(self, session_id: str, *, write: bool) -> Journal:
        """With `write`, raises DshError if another writer has it."""
        ...

    def list(self, cwd: str | None = None) -> Sequence[Stored]:
        """Newest first; with `cwd`, those of that workspace."""
        ...

    def header_line(self, session_id: str) -> bytes: ...

    def delete(self, session_id: str) -> None:
        """Raises DshError if a writer has it."""
        ...
