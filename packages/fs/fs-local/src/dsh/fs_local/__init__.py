"""Files on this machine. Small reads and writes stay on the event loop: a thread costs more."""

import asyncio
import os
from pathlib import Path

from dsh.core import Context, plugin
from dsh.fs import FileError, FileSystem, Kind, Stat
from dsh.machine import disk
from dsh.sandbox import Policies, names_any, temp_of
from dsh.workplace import LOCAL, Workplace, current_workplace

_SMALL = 2 << 20


class LocalFileSystem(FileSystem):
    world = LOCAL

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @property
    def workspace(self) -> str:
        return place.cwd if (place := current_workplace()) else os.getcwd()

    async def resolve(self, path: str) -> str:
        try:
            path = disk.expand(path, lambda: temp_of(self._ctx, current_workplace()))
            return disk.resolve(os.path.join(self.workspace, path))
        except ValueError as error:
            raise FileError(f"{path!r} cannot be a path: {error}.") from None

    async def adopt(self, file: Path) -> str:
        return str(file)

    def hides(self, real: str) -> bool:
        policies = self._ctx.get(Policies)
        return policies is not None and policies.hides(real, current_workplace())

    def _forbids(self, real: str, place: Workplace) -> str | None:
        policies = self._ctx.get(Policies)
        if policies is None or place.permission == "read-only":
            return super()._forbids(real, place)
        policy = policies.of(place)
        if names_any(real, policy.hidden):
            return "it holds settings or secrets that tools may not change"
        if not policy.lets_write(real):
            return "it is outside the workspace"
        parts = real.casefold().split(os.sep)
        in_git = ".git" in parts or names_any(real, policy.git_folders)
        if in_git and parts[-2:] != ["info", "exclude"]:
            return "git's own files can make it run code later (git commands may change them)"
        if disk.has_names_outside(real, (policy.workspace, policy.temp)):
            return "it is a hard link to a file outside the workspace, which would change too"
        return None

    async def _stat(self, real: str) -> Stat:
        return Stat(*disk.describe(real))

    async def _read(self, real: str, offset: int, size: int | None) -> bytes:
        file, length = disk.open_regular(real)
        if min(length - offset, length if size is None else size) <= _SMALL:
            return disk.read_and_close(file, offset, size, length)
        return await asyncio.to_thread(disk.read_and_close, file, offset, size, length)

    async def _list(self, real: str) -> dict[str, Kind]:
        return await asyncio.to_thread(disk.entries, real)

    async def _write(self, real: str, data: bytes) -> None:
        if len(data) <= _SMALL:
            disk.replace(real, data)
        else:
            await asyncio.to_thread(disk.replace, real, data)

    async def _remove(self, real: str) -> None:
        with disk.pinned(real) as path:
            os.unlink(path)


@plugin
def fs_local(ctx: Context) -> FileSystem:
    """Files on this machine, held to each session's permissions."""
    return LocalFileSystem(ctx)
