"""What the user has sent before, in `$DSH_HOME/input-history.jsonl`."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

VERSION = 1
_READ_BYTES = 1 << 20  # from the end
_LONGEST = 20_000  # characters


class _Entry(msgspec.Struct):
    version: int
    cwd: str
    text: str


class InputHistory:
    """That of one workspace. Processes share the file, since it is only appended to."""

    def __init__(self, path: Path, cwd: str) -> None:
        self._path = path
        self._cwd = cwd

    def read(self) -> list[str]:
        """Newest first, each text once."""
        texts: list[str] = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _READ_BYTES, 0))
            for line in file:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    if (entry := msgspec.json.decode(line, type=_Entry)).cwd == self._cwd:
                        texts.append(entry.text)
        return list(dict.fromkeys(reversed(texts)))

    def add(self, text: str) -> None:
        def private(path: str, flags: int) -> int:
            return os.open(path, flags, 0o600)

        if len(text) <= _LONGEST:
            with (
                suppress(OSError, UnicodeEncodeError),
                open(self._path, "ab", opener=private) as file,
            ):
                # The first newline ends a line that a crash tore.
                file.write(b"\n" + msgspec.json.encode(_Entry(VERSION, self._cwd, text)) + b"\n")
