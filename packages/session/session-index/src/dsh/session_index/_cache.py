"""The index's SQLite file. A row is trusted only while its log has the same size and time.

An event's row id is its session's number and its seq, so a session's rows are one range.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import TypeVar

import msgspec

from dsh.core import DshError, Home
from dsh.session import Session, Sessions, Stored

from ._query import expression, indexed, snippet, terms_of
from ._reading import summarize, texts
from ._values import Filter, Hit, Match, Summary

T = TypeVar("T")
_FILE = "sessions-1.sqlite"  # a new schema takes a new name
_SEQS = 1 << 32
_BATCH = 200  # sessions a transaction, so that other processes get their turn
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS summaries (id TEXT PRIMARY KEY, size, modified, summary) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS logs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, modified, size, created, next_seq);
CREATE TABLE IF NOT EXISTS events (row INTEGER PRIMARY KEY, type, time, step);
CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(text, columnsize = 0);
"""
_decode = msgspec.json.Decoder(Summary).decode


def with_cache(home: Home, sessions: Sessions, work: "Callable[[Cache], T]") -> T:
    path = home.folder("cache") / _FILE

    def attempt() -> T:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
            db.executescript(_SCHEMA)
            return work(Cache(db, sessions))

    try:
        try:
            return attempt()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            for damaged in path.parent.glob(f"{_FILE}*"):
                damaged.unlink(missing_ok=True)
            return attempt()
    except sqlite3.Error as error:
        raise DshError(f"cannot use {path}: {error}. It is a cache: you may delete it.") from None


class Cache:
    def __init__(self, db: sqlite3.Connection, sessions: Sessions) -> None:
        self._db = db
        self._sessions = sessions

    def summaries(self, cwd: str | None, limit: int | None, subagents: bool) -> list[Summary]:
        """Reads only the logs that it must: those that are shown, and have changed."""
        found = map(self._summary, self._sessions.store.list(cwd))
        return list(islice((it for it in found if subagents or not it.parent_session), limit))

    def search(
        self, query: str, cwd: str | None, limit: int | None, matches: int, only: Filter
    ) -> list[Hit]:
        terms, logs = terms_of(query), self._sessions.store.list(cwd)
        if only.session_ids:
            logs = [stored for stored in logs if stored.id in only.session_ids]
        self._refresh(logs, complete=cwd is None and not only.session_ids)
        source, values = _matching(terms, only)
        with self._db:
            self._db.execute("BEGIN")
            # As one value, since a common word has more rows than Python should step through.
            (listed,) = self._db.execute(
                f"SELECT json_group_array(texts.rowid) {source}", values
            ).fetchone()
            rows = sorted(msgspec.json.decode(listed, type=list[int]))
            found = [
                (stored, len(own), [self._match(row, terms) for row in own[:matches]])
                for stored, own in islice(self._by_session(logs, rows), limit)
            ]
        return [Hit(self._summary(stored), count, first) for stored, count, first in found]

    def rebuild(self) -> int:
        tables = ("summaries", "logs", "events", "texts")
        dropped = "".join(f"DROP TABLE {table};" for table in tables)
        self._db.executescript(f"BEGIN IMMEDIATE; {dropped} COMMIT; {_SCHEMA} VACUUM;")
        self._refresh(logs := self._sessions.store.list(), complete=True)
        return len(logs)

    def erase(self, session_id: str) -> None:
        """Leave no word of it in the file: FTS5 keeps deleted words until it merges."""
        had_texts = self._db.execute("SELECT 1 FROM logs WHERE id = ?", (session_id,)).fetchall()
        self._forget([session_id])
        if had_texts:
            self._db.execute("INSERT INTO texts (texts) VALUES ('optimize')")

    def _forget(self, session_ids: Iterable[str]) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for session_id in session_ids:
                self._db.execute("DELETE FROM summaries WHERE id = ?", (session_id,))
                self._drop_texts(session_id)

    def _by_session(
        self, logs: Sequence[Stored], rows: list[int]
    ) -> Iterator[tuple[Stored, list[int]]]:
        numbers: dict[str, int] = dict(self._db.execute("SELECT id, number FROM logs"))
        for stored in logs:
            base = numbers.get(stored.id, 0) * _SEQS
            first = bisect_left(rows, base)
            if first < len(rows) and rows[first] < base + _SEQS:
                yield stored, rows[first : bisect_left(rows, base + _SEQS)]

    def _match(self, row: int, terms: list[str]) -> Match:
        kind, time, step, text = self._db.execute(
            "SELECT type, time, step, text FROM events, texts WHERE row = ? AND texts.rowid = row",
            (row,),
        ).fetchone()
        return Match(row % _SEQS, kind, time, step, snippet(text, terms))

    def _summary(self, stored: Stored) -> Summary:
        known = self._db.execute(
            "SELECT summary FROM summaries WHERE id = ? AND modified = ? AND size = ?", stored
        ).fetchone()
        if known:
            return _decode(known[0])
        try:
            with closing(self._sessions.open(stored.id)) as session:
                return self._summarize(session, stored)
        except DshError as error:
            modified = round(stored.modified * 1000)
            return Summary(stored.id, "", "", modified, modified, problem=str(error))

    def _summarize(self, session: Session, stored: Stored) -> Summary:
        summary = summarize(session, stored)
        self._db.execute(
            "REPLACE INTO summaries (id, modified, size, summary) VALUES (?, ?, ?, ?)",
            (*stored, msgspec.json.encode(summary)),
        )
        return summary

    def _refresh(self, logs: Sequence[Stored], complete: bool) -> None:
        known = set(self._db.execute("SELECT id, modified, size FROM logs"))
        stale = [stored for stored in logs if stored not in known]
        if complete and (stale or len(known) != len(logs)):
            self._forget({row[0] for row in known} - {stored.id for stored in logs})
        for start in range(0, len(stale), _BATCH):
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for stored in stale[start : start + _BATCH]:
                    try:
                        session = self._sessions.open(stored.id)
                    except DshError:  # it is gone, or of a newer format; a listing says which
                        self._drop_texts(stored.id)
                        continue
                    with closing(session):
                        self._summarize(session, stored)
                        self._add_texts(session, stored)

    def _add_texts(self, session: Session, stored: Stored) -> None:
        created = session.header.created_at
        grown = self._db.execute(
            "SELECT number, next_seq FROM logs WHERE id = ? AND created = ? AND size < ?",
            (stored.id, created, stored.size),
        ).fetchone()
        if not grown:
            self._drop_texts(stored.id)
        number, first_seq = grown or (None, 0)
        inserted = self._db.execute(
            "REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?)",
            (number, *stored, created, session.next_seq),
        )
        base = (inserted.lastrowid or 0) * _SEQS
        new = [(base + it[0].seq % _SEQS, *it) for it in texts(session, first_seq) if it[2]]
        self._db.executemany(
            "REPLACE INTO events VALUES (?, ?, ?, ?)",
            ((row, event.type, event.time, step) for row, event, step, _ in new),
        )
        self._db.executemany(
            "REPLACE INTO texts (rowid, text) VALUES (?, ?)",
            ((row, indexed(text)) for row, _, _, text in new),
        )

    def _drop_texts(self, session_id: str) -> None:
        known = self._db.execute("SELECT number FROM logs WHERE id = ?", (session_id,)).fetchone()
        if known:
            span = (known[0] * _SEQS, (known[0] + 1) * _SEQS - 1)
            self._db.execute("DELETE FROM events WHERE row BETWEEN ? AND ?", span)
            self._db.execute("DELETE FROM texts WHERE rowid BETWEEN ? AND ?", span)
            self._db.execute("DELETE FROM logs WHERE number = ?", known)


def _matching(terms: list[str], only: Filter) -> tuple[str, list[object]]:
    """The FROM and WHERE of a search, and their values."""
    tests = {
        f"row % {_SEQS} >= ?": only.seqs[0],
        f"row % {_SEQS} <= ?": only.seqs[1],
        "time >= ?": only.times[0],
        "time <= ?": only.times[1],
    }
    given = {test: value for test, value in tests.items() if value is not None}
    conditions = ["texts MATCH ?", *given]
    if only.types:
        conditions.append(f"type IN ({','.join('?' * len(only.types))})")
    joined = " CROSS JOIN events ON row = texts.rowid" if len(conditions) > 1 else ""
    values: list[object] = [expression(terms), *given.values(), *only.types]
    return f"FROM texts{joined} WHERE {' AND '.join(conditions)}", values
