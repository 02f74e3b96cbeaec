"""API keys, by the name of their environment variable.

Only keys are ever read from a `.env` file, so a workspace cannot choose where a key is sent.
"""

import io
import json
import os
from contextlib import suppress
from pathlib import Path

from dsh.core import ConfigError, Home, plugin, read_small, read_yaml, service, write_whole

VERSION = 1


@service("credentials")
class Credentials:
    """Looks in the environment, `$DSH_HOME/credentials.yml`, `./.env` and `$DSH_HOME/.env`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.path = home.path / "credentials.yml"
        self._read: tuple[object, dict[str, str]] = (None, {})

    def get(self, name: str) -> str | None:
        key = os.environ.get(name, "").strip() or self.stored().get(name) or self._dotenv(name)
        return _checked(name, key) if key else None

    def require(self, name: str) -> str:
        if key := self.get(name):
            return key
        raise ConfigError(
            f"no API key: set {name} in the environment, or add `{name}: YOUR_KEY` to {self.path}."
        )

    def stored(self) -> dict[str, str]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return {}
        if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._read[0]:
            self._read = (stamp, self._parse())
        return self._read[1]

    def store(self, name: str, key: str | None) -> None:
        """Save a key where only the user can read it. None removes it."""
        keys = {**self.stored(), name: _checked(name, key.strip()) if key else ""}
        lines = [f"{it}: {json.dumps(value)}\n" for it, value in keys.items() if value]
        self._home.folder()
        with suppress(FileNotFoundError):
            self.path.chmod(0o600)  # one that the user made may be open to others
        write_whole(self.path, "".join([f"version: {VERSION}\n", *lines]).encode())

    def _parse(self) -> dict[str, str]:
        document, origin = read_yaml(self.path)
        entries = origin.mapping(document or {}, "the credentials file")
        if str(entries.pop("version", VERSION)) != str(VERSION):
            raise origin.at("version").error(f"this dsh reads version {VERSION}. Upgrade dsh.")
        for name, key in entries.items():
            if not isinstance(key, str | None):
                raise origin.at(name).error('write each key as `NAME: "key"`, in quotes.')
        return {name: key.strip() for name, key in entries.items() if key}

    def _dotenv(self, name: str) -> str | None:
        for path in (Path(".env"), self._home.path / ".env"):
            if path.is_file():
                from dotenv import dotenv_values

                try:
                    text = io.StringIO(read_small(path).decode("utf-8-sig"), newline=None)
                except (UnicodeDecodeError, OSError):
                    raise ConfigError(f"cannot read {path} as UTF-8 text. Save it so.") from None
                values = dotenv_values(stream=text, interpolate=False)
                if key := (values.get(name) or "").strip():
                    return key
        return None


def _checked(name: str, key: str) -> str:
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise ConfigError(
            f"{name} holds spaces or other characters that no key has. Copy it again."
        )
    return key


@plugin
def credentials(home: Home) -> Credentials:
    """Finds API keys in the environment, `credentials.yml` and `.env` files."""
    return Credentials(home)
