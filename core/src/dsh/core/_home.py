"""`$DSH_HOME`: where a user's configuration, plugins and data are kept."""

import os
from pathlib import Path

from ._errors import ConfigError
from ._services import service


@service("home")
class Home:
    def __init__(self, path: Path | None = None) -> None:
        chosen = path or Path(os.environ.get("DSH_HOME") or "~/.dsh")
        self.path = chosen.expanduser().resolve()
        self.patch = self.path / "patch.yml"
        self.profiles = self.path / "profiles"
        self.plugins = self.path / "plugins"
        self.site = self.path / "site"

    def plugin_sources(self) -> list[Path]:
        """The files and packages in `plugins/` that are mounted. Helpers start with `_`."""
        entries = sorted(self.plugins.glob("[!._#]*"))
        return [
            it for it in entries if (it if it.suffix == ".py" else it / "__init__.py").is_file()
        ]

    def folder(self, *parts: str) -> Path:
        """A folder in the home, created so that only the user can enter it."""
        folder = self.path.joinpath(*parts)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot create {folder}: {error.strerror}. Set DSH_HOME to a folder you can write."
            ) from None
        return folder


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file so that no reader sees part of it. A new one is for the user alone."""
    import tempfile

    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        (fresh := Path(scratch, "new")).write_bytes(data)
        fresh.chmod(path.stat().st_mode if path.exists() else 0o600)
        fresh.replace(path)
