"""A throw-away user: folders, an environment that leaks nothing, and the files that dsh reads."""

import json
import os
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ._model import Model
from ._request import Json

Patch = str | Sequence[Json]
_INHERITED = ("PATH", "LD_LIBRARY_PATH")


class User:
    def __init__(self, folder: Path, model: Model) -> None:
        self.folder = folder.resolve()
        self.home = self.folder / "home"
        self.dsh_home = self.home / ".dsh"
        self.workspace = self.folder / "workspace"
        for path in (self.home, self.dsh_home, self.workspace, self.folder / "tmp"):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.env = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "HOME": str(self.home),
            "DSH_HOME": str(self.dsh_home),
            "TMPDIR": str(self.folder / "tmp"),
            "LANG": "C.UTF-8",
            **model.environment,
        }

    def write(self, path: str | Path, content: str | bytes) -> Path:
        """Write a file, relative to the workspace. Text is dedented; bytes go as they are."""
        file = self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        file.write_bytes(content)
        return file

    def write_patch(self, patch: Patch, name: str = "patch.yml") -> Path:
        """Write YAML text or a list of items in `$DSH_HOME`. `patch.yml` applies by itself."""
        text = patch if isinstance(patch, str) else json.dumps(patch, default=str)
        return self.write(self.dsh_home / name, text)

    def write_plugin(self, name: str, source: str) -> Path:
        """Write `$DSH_HOME/plugins/NAME.py`."""
        return self.write(self.dsh_home / "plugins" / f"{name}.py", source)

    @property
    def logs(self) -> list[Path]:
        """The session logs, the last written last."""
        found = (self.dsh_home / "history").rglob("*.jsonl")
        return sorted(found, key=lambda path: path.stat().st_mtime_ns)

    def events(self, *types: str, log: Path | None = None) -> list[Json]:
        """The readable events of those types, or all, in `log` or else the last written."""
        found: list[Json] = []
        for path in [log] if log else self.logs[-1:]:
            for line in path.read_bytes().splitlines()[1:]:
                with suppress(ValueError):
                    found.append(json.loads(line))
        return [event for event in found if not types or event["type"] in types]
