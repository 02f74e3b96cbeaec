"""Contract for sessions. A session is an append-only log, and all else is a projection of it."""

from dsh.core import Context, Live, plugin

from ._file_journal import FileJournal
from ._records import FORMAT, Event, Header, Notice, Record, Title, encode_line
from ._session import Projection, Session, read_header
from ._sessions import Sessions, session_deleted, session_event
from ._store import Journal, SessionStore, Stored

__all__ = [
    "FORMAT",
    "Event",
    "FileJournal",
    "Header",
    "Journal",
    "Notice",
    "Projection",
    "Record",
    "Session",
    "SessionStore",
    "Sessions",
    "Stored",
    "Title",
    "encode_line",
    "read_header",
    "session",
    "session_deleted",
    "session_event",
]


@plugin
def session(ctx: Context, store: Live[SessionStore]) -> Sessions:
    """Creates and opens sessions."""
    return Sessions(ctx, store)
