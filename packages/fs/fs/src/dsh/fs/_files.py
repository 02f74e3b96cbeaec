"""The `fs` service. Permissions are checked here, on the resolved path, for every provider."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

from dsh.core import DshError, service
from dsh.workplace import Workplace, World, require_workplace

from ._text import codec_of, decode

Kind = Literal["file", "folder", "link", "other"]


class Stat(NamedTuple):
    kind: Kind
    size: int
    modified: float  # seconds since 1970


class FileError(DshError):
    """A file is missing, of the wrong kind, or out of reach."""


class Denied(FileError):
    """The session's permissions do not allow it."""


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are resolved."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@service("fs")
class FileSystem(ABC):
    """Paths are absolute, or relative to the workspace. Failures raise FileError.

    A provider writes `workspace`, `resolve` and the methods that start with `_`. Those get
    resolved paths that have passed the checks, and may raise OSError.
    """

    world: World

    @property
    @abstractmethod
    def workspace(self) -> str:
        """The bound workplace's folder, as this world names it, resolved."""

    @abstractmethod
    async def resolve(self, path: str) -> str:
        """The absolute path with every link followed. It need not exist."""

    async def stat(self, path: str) -> Stat | None:
        """None if nothing is there."""
        try:
            return await self._stat(await self.readable(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _failed("look at", path, error) from error

    async def read(self, path: str, offset: int = 0, size: int | None = None) -> bytes:
        """`size` bytes of a regular file, fewer only at its end; by default, all the rest."""
        try:
            return await self._read(await self.readable(path), offset, size)
        except OSError as error:
            raise _failed("read", path, error) from error

    async def read_text(self, path: str, encoding: str | None = None) -> str:
        """Bytes that do not decode come back escaped."""
        return decode(await self.read(path), encoding)[0].removeprefix("\ufeff")

    async def list(self, path: str) -> dict[str, Kind]:
        """A folder's entries by name, in order. Links are not followed."""
        try:
            return dict(sorted((await self._list(await self.readable(path))).items()))
        except OSError as error:
            raise _failed("list", path, error) from error

    async def write(self, path: str, data: bytes) -> None:
        """Create or replace a file, whole or not at all. Its mode and links stay as they were."""
        try:
            await self._write(await self.writable(path), data)
        except OSError as error:
            raise _failed("write", path, error) from error

    async def write_text(self, path: str, text: str, encoding: str | None = None) -> None:
        await self.write(path, text.encode(codec_of(encoding)))

    async def remove(self, path: str) -> None:
        """Delete the file that `path` resolves to."""
        try:
            await self._remove(await self.writable(path))
        except OSError as error:
            raise _failed("remove", path, error) from error

    async def adopt(self, file: Path) -> str:
        """Make a file of the harness's readable in this world, and give its path there."""
        target = f"/tmp/dsh-{require_workplace('copy a file').session_id}/{file.name}"
        try:
            await self._write(target, file.read_bytes())
        except OSError as error:
            raise _failed("write", target, error) from error
        return target

    async def readable(self, path: str) -> str:
        """The resolved path, or Denied."""
        if self.hides(real := await self.resolve(path)):
            raise Denied(
                f"{real} may hold secrets, so reading it needs approval. If the task needs it, "
                'run a command with sandbox_permissions="danger-full-access" and a justification.'
            )
        return real

    async def writable(self, path: str) -> str:
        """The resolved path, or Denied."""
        place, real = require_workplace(f"write {path}"), await self.resolve(path)
        if place.permission != "danger-full-access" and (why := self._forbids(real, place)):
            enough = not self._forbids(real, place._replace(permission="workspace-write"))
            wider = "workspace-write" if enough else "danger-full-access"
            raise Denied(
                f"cannot write {real}: {why}. To ask the user, repeat the call with "
                f'sandbox_permissions="{wider}" and a justification.'
            )
        return real

    def hides(self, real: str) -> bool:
        """Whether the bound workplace may not read this resolved path."""
        return False

    def _forbids(self, real: str, place: Workplace) -> str | None:
        """Why a confined workplace may not write there."""
        if place.permission == "read-only":
            return "this session is read-only"
        return None if inside(real, self.workspace) else "it is outside the workspace"

    @abstractmethod
    async def _stat(self, real: str) -> Stat: ...

    @abstractmethod
    async def _read(self, real: str, offset: int, size: int | None) -> bytes: ...

    @abstractmethod
    async def _list(self, real: str) -> dict[str, Kind]: ...

    @abstractmethod
    async def _write(self, real: str, data: bytes) -> None:
        """Creates missing folders too."""

    @abstractmethod
    async def _remove(self, real: str) -> None: ...


def _failed(action: str, path: str, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError):
        return FileError(f"cannot {action} {path}: it does not exist. Check the path.")
    if isinstance(error, IsADirectoryError):
        return FileError(f"cannot {action} {path}: it is a folder. Name a file in it.")
    return FileError(f"cannot {action} {path}: {error.strerror or error}.")
