# pyright: reportMissingTypeStubs=false
"""Files that all machines share. Each appears whole or not at all. Calls block.

BATCH/submissions/N/plan.json, variants.tar, trials-K.json   what the client asked for
BATCH/sources/NAME.tar                                       a workspace from the client's disk
BATCH/trials/KEY/SUBMISSION-ATTEMPT.checkpoint, .result      each attempt has names of its own
BATCH/trials/KEY/SUBMISSION-ATTEMPT.retry                    an attempt that counts to the limit
BATCH/pauses.json                                            rate limits
"""

import os
import posixpath
import tarfile
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import fsspec
import msgspec

from dsh.core import ConfigError, DshError, describe

T = TypeVar("T")


class Store:
    def __init__(self, fs: Any, root: str) -> None:
        self._fs = fs
        self._root = root

    @classmethod
    def open(cls, url: str | None) -> Self:
        if not url:
            raise ConfigError(
                "give --store URL: a folder that all machines share, or a bucket such as "
                "s3://bucket/dsh. Workers and `dsh batch` must name the same one."
            )
        library: Any = fsspec
        try:
            fs, root = library.url_to_fs(url)
            fs.makedirs(root, exist_ok=True)
        except Exception as error:
            raise ConfigError(f"cannot use the store: {describe(error)}") from None
        return cls(fs, root)

    def __truediv__(self, name: str) -> "Store":
        return Store(self._fs, posixpath.join(self._root, name))

    def names(self) -> list[str]:
        self._fs.invalidate_cache(self._root)
        with _reported(), suppress(FileNotFoundError):
            listed: list[str] = self._fs.ls(self._root, detail=False)
            names = (posixpath.basename(it.rstrip("/")) for it in listed)
            return sorted(it for it in names if not it.startswith("."))
        return []

    def remove(self, name: str) -> None:
        with _reported(), suppress(FileNotFoundError):
            self._fs.rm(posixpath.join(self._root, name))

    def read(self, name: str, kind: type[T]) -> T:
        with self._reading(name) as file:
            return msgspec.json.decode(file.read(), type=kind)

    def write(self, name: str, value: object) -> None:
        with self._writing(name) as file:
            file.write(msgspec.json.encode(value))

    def pack(self, name: str, paths: Mapping[str, Path]) -> None:
        """An archive of files and folders, by their names in it."""
        with (
            self._writing(name) as file,
            tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive,
        ):
            for inner, path in paths.items():
                archive.add(path, inner)

    def unpack(self, name: str, folder: Path) -> None:
        def as_it_was(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
            safe = tarfile.tar_filter(member, path)  # links may lead out, but no file is put there
            nobody: Any = None
            return safe.replace(uid=nobody, gid=nobody, uname=nobody, gname=nobody, deep=False)

        with self._reading(name) as file, tarfile.open(fileobj=file, mode="r:gz") as archive:
            archive.extractall(folder, filter=as_it_was)

    @contextmanager
    def _reading(self, name: str) -> Generator[IO[bytes]]:
        self._fs.invalidate_cache(self._root)
        with _reported(), self._fs.open(posixpath.join(self._root, name), "rb") as file:
            yield file

    @contextmanager
    def _writing(self, name: str) -> Generator[IO[bytes]]:
        draft = posixpath.join(self._root, f".{os.urandom(8).hex()}")
        with _reported():
            self._fs.makedirs(self._root, exist_ok=True)
            with self._fs.open(draft, "wb") as file:
                yield file
            self._fs.mv(draft, posixpath.join(self._root, name))


@contextmanager
def _reported() -> Generator[None]:
    try:
        yield
    except DshError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise DshError(f"the store failed: {describe(error)}") from None
