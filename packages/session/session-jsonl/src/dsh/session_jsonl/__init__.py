"""Keeps each session as `$DSH_HOME/history/WORKSPACE/ID.jsonl`."""

import glob
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from dsh.core import ConfigError, Home, plugin
from dsh.session import FileJournal, Header, Journal, SessionStore, Stored


def _folder_name(cwd: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", os.path.basename(cwd))[:40]
    return f"{zlib.crc32(os.fsencode(cwd)):08x}-{readable}"


class JsonlStore:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._root = home.path / "history"
        self._folders: dict[str, str] = {}  # where sessions were last seen, by id

    def create(self, header: Header) -> Journal:
        folder = self._home.folder("history", _folder_name(header.cwd))
        self._folders[header.id] = str(folder)
        return FileJournal(folder / f"{header.id}.jsonl", write=True, create=True)

    def open(self, session_id: str, *, write: bool) -> Journal:
        return FileJournal(self._path(session_id), write=write)

    def list(self, cwd: str | None = None) -> Sequence[Stored]:
        folders = self._root.glob("*") if cwd is None else [self._root / _folder_name(cwd)]
        found = [stored for folder in folders for stored in self._scan(str(folder))]
        return sorted(found, key=lambda stored: stored.modified, reverse=True)

    def header_line(self, session_id: str) -> bytes:
        with self._path(session_id).open("rb") as file:
            return file.readline(1 << 16)

    def delete(self, session_id: str) -> None:
        path = self._path(session_id)
        with closing(FileJournal(path, write=True)):
            path.unlink()
            path.with_suffix(".torn").unlink(missing_ok=True)

    def _scan(self, folder: str) -> Iterator[Stored]:
        with suppress(FileNotFoundError, NotADirectoryError), ExitStack() as stack:
            # Through a descriptor, so that the kernel does not walk the whole path for each file.
            stack.callback(os.close, fd := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            for entry in stack.enter_context(os.scandir(fd)):
                if (session_id := entry.name.removesuffix(".jsonl")) != entry.name:
                    try:
                        status = entry.stat()
                    except FileNotFoundError:
                        continue
                    self._folders[session_id] = folder
                    yield Stored(session_id, status.st_mtime, status.st_size)

    def _path(self, session_id: str) -> Path:
        name = f"{session_id}.jsonl"
        if (folder := self._folders.get(session_id)) and (known := Path(folder, name)).exists():
            return known
        for path in self._root.glob(f"*/{glob.escape(name)}") if "/" not in name else ():
            return path
        raise ConfigError(f"there is no session {session_id!r}. `dsh session list` shows them.")


@plugin
def session_jsonl(home: Home) -> SessionStore:
    """Keeps each session as one JSONL file in `$DSH_HOME/history`."""
    return JsonlStore(home)
