"""Which content the user has approved to run.

Plugins, patches and hooks run unconfined. So what lies in an exposed folder, one that confined
code has been able to write, runs only as the user last approved it, byte for byte.
"""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import ConfigError
from ._home import Home
from ._services import service

VERSION = 1


class Unapproved(ConfigError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is in a workspace, where tools can write, and you have not approved it as it "
            "is now. Read it, then start dsh with --trust."
        )


@service("trust")
class Trust:
    """Kept in `$DSH_HOME/trust.jsonl`, which is only appended to, so processes can share it."""

    def __init__(self, home: Home) -> None:
        self.everything = False  # --trust: approve what is found, as it is found
        self.ask: Callable[[Path, bytes], bool] | None = None  # during start-up, at a terminal
        self.starting = True
        self.refused: dict[Path, bytes] = {}  # what `check` has turned down
        self._home = home
        self._file = home.path / "trust.jsonl"
        self._exposed: set[str] = set()
        self._digests: dict[str, str] = {}
        self._for_this_run: set[Path] = set()
        self._offset = 0
        self._catch_up()
        self._known_folders = {os.path.dirname(path) for path in self._digests}

    def expose(self, folder: str) -> None:
        if self._exposed.isdisjoint((folder, *map(str, Path(folder).parents))):
            self._append({"exposed": folder})

    def is_exposed(self, path: Path) -> bool:
        self._catch_up()
        spellings = {path.absolute(), path.resolve()}
        outside_home = (it for it in spellings if not it.is_relative_to(self._home.path))
        return any(str(folder) in self._exposed for it in outside_home for folder in it.parents)

    def approved(self, path: Path, content: bytes) -> bool:
        self._catch_up()
        if self.everything or path in self._for_this_run:
            self.approve(path, content)
        return self._digests.get(str(path)) == hashlib.sha256(content).hexdigest()

    def approve(self, path: Path, content: bytes, *, for_this_run: bool = False) -> None:
        """With `for_this_run`, later versions of the file too, until the process ends."""
        if for_this_run:
            self._for_this_run.add(path)
        if self._digests.get(str(path)) != (digest := hashlib.sha256(content).hexdigest()):
            self._append({"path": str(path), "sha256": digest})

    def check(self, path: Path, content: bytes) -> None:
        """For a file that the user's own configuration names. Raises Unapproved."""
        if path.resolve().is_relative_to(self._home.path) or self.approved(path, content):
            return
        # Naming a file in a new place is the user's approval of it.
        new_place = not any(str(folder) in self._known_folders for folder in path.parents[:2])
        if self.is_exposed(path) and not (
            self.starting and (new_place or (self.ask and self.ask(path, content)))
        ):
            self.refused[path] = content
            raise Unapproved(path)
        self.approve(path, content)

    def _append(self, entry: dict[str, str]) -> None:
        self._home.folder()
        try:
            with self._file.open("ab") as file:  # the first newline ends a line that a crash tore
                file.write(f"\n{json.dumps({'version': VERSION, **entry})}\n".encode())
        except OSError as error:
            raise ConfigError(f"cannot write {self._file}: {error.strerror}.") from None
        self._catch_up()

    def _catch_up(self) -> None:
        try:
            with self._file.open("rb") as file:
                file.seek(self._offset)
                new = file.read().rpartition(b"\n")[0]
        except (FileNotFoundError, NotADirectoryError):
            return
        self._offset += len(new)
        for line in filter(None, new.split(b"\n")):
            try:
                entry: Any = json.loads(line)
                if "exposed" in entry:
                    self._exposed.add(entry["exposed"])
                else:
                    self._digests[entry["path"]] = entry["sha256"]
            except (ValueError, TypeError, KeyError):
                continue
