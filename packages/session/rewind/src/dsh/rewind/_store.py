"""One workspace's snapshots, in one SQLite file. A file's content is stored once, by its digest."""

import hashlib
import json
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Callable, Collection, Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from dsh.core import DshError

from ._scan import MAX_FILE_BYTES, ancestry, scan

FORMAT = 1
KEPT = 200  # the latest snapshots of a workspace
_SLACK = 50  # pruning reads every manifest, so it waits for this many more
_TICK = 2 * 10**9  # a file as fresh as this may change again and keep its timestamp
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS blobs (digest TEXT UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS snapshots (id TEXT UNIQUE, session TEXT, manifest BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Entry(NamedTuple):
    digest: str
    mode: int
    size: int
    changed: int  # ctime in ns: unlike mtime, no program can set it
    inode: int


class Manifest(NamedTuple):
    time: int  # in ns, from before anything was read
    files: dict[str, Entry]
    folders: dict[str, int]
    skipped: dict[str, int]

    def content(self, path: str) -> tuple[str, int] | None:
        entry = self.files.get(path)
        return (entry.digest, entry.mode) if entry else None

    def covers(self, path: str) -> bool:
        """Whether it knows what was at `path`, if anything."""
        return path in self.files or not any(it in self.skipped for it in ancestry(path))


def read_content(path: str, mode: int) -> bytes:
    """A file's bytes, or where a link points."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise OSError("it has grown")
        return file.readall()


@contextmanager
def open_store(path: Path) -> Generator["Store"]:
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise DshError(f"{path} is from a newer dsh. Upgrade dsh to use it.")
            if not version:
                db.executescript(_SCHEMA)
            yield Store(db)
    except (sqlite3.Error, zlib.error) as error:
        raise DshError(f"cannot use {path}: {error}. If it is damaged, delete it.") from None


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def look(self, root: str, hides: Callable[[str], bool], also: Collection[str]) -> Manifest:
        """The workspace as it is. Stores nothing."""
        return self._capture(root, hides, also, lambda digest, data: None)

    def save(
        self, session_id: str, root: str, hides: Callable[[str], bool], also: Collection[str]
    ) -> tuple[str, Manifest]:
        snapshot_id = os.urandom(8).hex()
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            manifest = self._capture(root, hides, also, self._keep)
            packed = zlib.compress(json.dumps(manifest, separators=(",", ":")).encode(), 1)
            row = (snapshot_id, session_id, packed)
            self._db.execute("INSERT INTO snapshots VALUES (?, ?, ?)", row)
        return snapshot_id, manifest

    def manifest(self, snapshot_id: str) -> Manifest | None:
        rows = self._db.execute("SELECT manifest FROM snapshots WHERE id = ?", (snapshot_id,))
        return next((_unpack(packed) for (packed,) in rows.fetchall()), None)

    def blob(self, digest: str) -> bytes:
        row = self._db.execute("SELECT data FROM blobs WHERE digest = ?", (digest,)).fetchone()
        if row is None:
            raise DshError("the snapshot has just been removed.")
        return row[0]

    def prune(self) -> None:
        if self._count() >= KEPT + _SLACK:
            latest = "SELECT rowid FROM snapshots ORDER BY rowid DESC LIMIT ?"
            self._remove(f"rowid NOT IN ({latest})", KEPT)

    def forget(self, session_id: str) -> None:
        self._remove("session = ?", session_id)

    def _count(self) -> int:
        return self._db.execute("SELECT count(*) FROM snapshots").fetchone()[0]

    def _remove(self, condition: str, value: object) -> None:
        with self._db:
            self._db.execute("PRAGMA secure_delete = ON")
            if self._db.execute(f"SELECT 1 FROM snapshots WHERE {condition}", (value,)).fetchall():
                self._db.execute("BEGIN IMMEDIATE")
                self._db.execute(f"DELETE FROM snapshots WHERE {condition}", (value,))
                unused = {digest for (digest,) in self._db.execute("SELECT digest FROM blobs")}
                for (packed,) in self._db.execute("SELECT manifest FROM snapshots"):
                    unused.difference_update(it.digest for it in _unpack(packed).files.values())
                self._db.executemany("DELETE FROM blobs WHERE digest = ?", zip(unused))

    def _keep(self, digest: str, data: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, data))

    def _capture(
        self,
        root: str,
        hides: Callable[[str], bool],
        also: Collection[str],
        keep: Callable[[str, bytes], None],
    ) -> Manifest:
        """Reads only the files that differ from the latest snapshot in size, time or inode."""
        rows = self._db.execute("SELECT manifest FROM snapshots ORDER BY rowid DESC LIMIT 1")
        last = next((_unpack(packed) for (packed,) in rows.fetchall()), Manifest(0, {}, {}, {}))
        now, listing = time.time_ns(), scan(root, hides, also)
        manifest = Manifest(now, {}, listing.folders, listing.skipped)
        for path, status in listing.files.items():
            facts = (status.st_mode, status.st_size, status.st_ctime_ns, status.st_ino)
            known = last.files.get(path)
            if known and known[1:] == facts and known.changed < last.time - _TICK:
                manifest.files[path] = known
                continue
            try:
                data = read_content(f"{root}/{path}", status.st_mode)
            except OSError:
                manifest.skipped[path] = status.st_ctime_ns
                continue
            keep(digest := hashlib.sha256(data).hexdigest()[:32], data)
            manifest.files[path] = Entry(digest, *facts)
        return manifest


def _unpack(packed: bytes) -> Manifest:
    taken, files, folders, skipped = json.loads(zlib.decompress(packed))
    return Manifest(taken, {path: Entry(*it) for path, it in files.items()}, folders, skipped)
