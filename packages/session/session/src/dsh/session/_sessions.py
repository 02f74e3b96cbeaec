"""Creates, finds and opens sessions, in whichever store is mounted."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, suppress

from dsh.core import ConfigError, Context, DshError, Host, Live, event, nearest, service

from ._records import FORMAT, Event, Header, Record, encode_line
from ._session import Projection, Session, read_header
from ._store import SessionStore

_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)
_SLICE = 4000  # lines


@event("session/event", "emit")
def session_event(session: Session, event: Event[Record]) -> None:
    """An event has been written to a log."""


@event("session/deleted", "parallel")
async def session_deleted(session_id: str) -> None:
    """A log is gone: remove whatever was kept beside it."""


def _stand_in(session_id: str) -> Header:
    return Header(FORMAT, session_id, 0, os.getcwd())


@service("sessions")
class Sessions:
    def __init__(self, ctx: Context, store: Live[SessionStore]) -> None:
        self._ctx = ctx
        self._store = store

    @property
    def store(self) -> SessionStore:
        return self._store.get()

    def create(
        self,
        cwd: str,
        *,
        session_id: str | None = None,
        parent: Header | None = None,
        fork: tuple[Session, int] | None = None,
        created_at: float | None = None,
    ) -> Session:
        """A new session. `fork` starts it with another's events, up to a position."""
        if session_id is not None and not _ID.fullmatch(session_id):
            raise ConfigError(
                f"{session_id!r} cannot be a session id. Use up to 128 letters, digits, - _ and ."
            )
        if session_id is not None and self._exists(session_id):
            raise ConfigError(f"there is already a session {session_id!r}. Choose another id.")
        header = Header(
            FORMAT,
            session_id or os.urandom(8).hex(),
            created_at or time.time_ns() // 1_000_000,
            cwd,
            parent_session=parent.id if parent else None,
            delegation_depth=parent.delegation_depth + 1 if parent else 0,
            forked_from=fork[0].id if fork else None,
            seed_length=fork[1] if fork else 0,
            profile=fork[0].header.profile if fork else self._ctx.require(Host).profile,
        )
        journal = self.store.create(header)
        session = Session(header, journal, self._announce)
        seed: Iterable[bytes] = fork[0].lines(stop=fork[1]) if fork else ()
        try:
            journal.append(encode_line(header)[0])
            for line in seed:
                session.seed(line)
        except BaseException:
            session.close()
            self.store.delete(header.id)
            raise
        return session

    def open(self, session_id: str, *, write: bool = False) -> Session:
        """Open what is readable of a session. The caller closes it."""
        with self._opening(session_id, write) as session:
            session.catch_up()
        return session

    async def load(self, session_id: str, *ready: type[Projection], write: bool = False) -> Session:
        """`open`, with those projections up to date, in slices: a long log holds up nothing."""
        with self._opening(session_id, write) as session:
            while session.catch_up(_SLICE):
                await asyncio.sleep(0)
            for projection in ready:
                await session.prepare(projection)
        return session

    @contextmanager
    def _opening(self, session_id: str, write: bool) -> Generator[Session]:
        journal = self.store.open(session_id, write=write)
        try:
            first = next(journal.scan(), b"")
            header = read_header(first, session_id)
            if not first and write:  # a crash came before the header was whole
                journal.append(encode_line(header := _stand_in(session_id))[0])
            announce = self._announce if write else None
            session = Session(header or _stand_in(session_id), journal, announce)
            session.damaged += [] if header else [1]
            yield session
        except BaseException:
            journal.close()
            raise

    def find(self, prefix: str) -> str:
        """The id of the one session whose id is `prefix` or starts with it."""
        known = [stored.id for stored in self.store.list()]
        matches = [prefix] if prefix in known else [it for it in known if it.startswith(prefix)]
        if len(matches) == 1 and prefix:
            return matches[0]
        if matches:
            shown = ", ".join(matches[:5])
            raise ConfigError(f"{len(matches)} sessions start with {prefix!r}: {shown}. Type more.")
        hint = nearest(prefix, known[:200]) or " `dsh session list` shows them."
        raise ConfigError(f"there is no session {prefix!r}.{hint}")

    def latest(self, cwd: str, wanted: Callable[[str], bool] = lambda _: True) -> str:
        """The id of the workspace's most recent `wanted` session that is not a subagent's."""
        for stored in self.store.list(cwd):
            header = read_header(self.store.header_line(stored.id), stored.id)
            if (header is None or header.parent_session is None) and wanted(stored.id):
                return stored.id
        raise ConfigError(f"there is no session in {cwd} to continue. Leave out --continue.")

    async def delete(self, *session_ids: str) -> list[str]:
        """Delete them and their subagents' sessions, and give the ids; if one is in use, none."""
        doomed = {member: None for it in session_ids for member in (*self.descendants(it), it)}
        for member in doomed:
            self.store.open(member, write=True).close()
        for member in doomed:
            self.store.delete(member)
            await self._ctx.parallel(session_deleted, member)
        return list(doomed)

    def descendants(self, session_id: str) -> list[str]:
        """The ids of the sessions that it delegated to, and theirs."""
        own = read_header(self.store.header_line(session_id), session_id)
        children: dict[str | None, list[str]] = {}
        for stored in self.store.list():
            if own and stored.modified * 1000 < own.created_at - 2000:  # file times may be coarse
                break
            with suppress(DshError, FileNotFoundError):  # of a newer format, or just deleted
                header = read_header(self.store.header_line(stored.id), stored.id)
                children.setdefault(header and header.parent_session, []).append(stored.id)
        family = [session_id]
        for member in family:
            family += children.pop(member, ())
        return family[1:]

    def _exists(self, session_id: str) -> bool:
        try:
            self.store.header_line(session_id)
        except ConfigError:
            return False
        return True

    def _announce(self, session: Session, event: Event[Record]) -> None:
        (session.ctx or self._ctx).emit(session_event, session, event)
