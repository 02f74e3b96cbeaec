"""Keeps each trial's log in its folder, and its subagents' logs beside it."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dsh.core import ConfigError
from dsh.session import FileJournal, Header, Journal, Stored

LOG = "log.jsonl"


class TrialLogs:
    """A `SessionStore` that knows only the trials that are running."""

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}

    @contextmanager
    def of(self, session_id: str, folder: Path) -> Generator[list[str]]:
        """Gives a list that, after the block, holds the ids of all the trial's sessions."""
        self._paths[session_id] = folder / LOG
        self._paths |= {it.stem: it for it in (folder / "subagents").glob("*.jsonl")}
        family: list[str] = []
        try:
            yield family
        finally:
            start = f"{folder}/"
            family += [name for name, path in self._paths.items() if str(path).startswith(start)]
            for name in family:
                del self._paths[name]

    def create(self, header: Header) -> Journal:
        if header.id not in self._paths:
            if not (kin := self._paths.get(header.parent_session or header.forked_from or "")):
                raise ConfigError("in a batch, each session must belong to a task.")
            folder = kin.parent / "subagents" if kin.name == LOG else kin.parent
            folder.mkdir(exist_ok=True)
            self._paths[header.id] = folder / f"{header.id}.jsonl"
        return FileJournal(self._paths[header.id], write=True, create=True)

    def open(self, session_id: str, *, write: bool) -> Journal:
        return FileJournal(self._path(session_id), write=write)

    def list(self, cwd: str | None = None) -> Sequence[Stored]:
        return ()  # a trial must not learn from another

    def header_line(self, session_id: str) -> bytes:
        with self._path(session_id).open("rb") as file:
            return file.readline(1 << 16)

    def delete(self, session_id: str) -> None:
        self._path(session_id).unlink()

    def _path(self, session_id: str) -> Path:
        if (path := self._paths.get(session_id)) and path.exists():
            return path
        raise ConfigError(f"there is no session {session_id!r} in this task.")
