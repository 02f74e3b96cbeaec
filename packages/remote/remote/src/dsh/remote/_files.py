"""Files through the helper. The contract checks permissions here, on the path resolved there."""

import re
from pathlib import Path
from typing import Any

from dsh.fs import FileError, FileSystem, Kind, Stat, inside
from dsh.sandbox import SECRET_STORES
from dsh.workplace import Workplace, current_workplace

from ._link import Unreachable
from ._remote import Remote


class RemoteFileSystem(FileSystem):
    def __init__(self, remote: Remote) -> None:
        self.world = remote.world
        self._remote = remote
        home = remote.home.rstrip("/")
        self._stores = [f"{home}/{it}".casefold() for it in (*SECRET_STORES, ".npmrc")]

    @property
    def workspace(self) -> str:
        return self._remote.workspace

    async def resolve(self, path: str) -> str:
        workspace = self.workspace
        try:
            self._remote.resolved[workspace], real = await self._ask("resolve", workspace, path)
        except OSError as error:
            raise FileError(f"{path!r} cannot be a path: {error}.") from None
        return real

    async def adopt(self, file: Path) -> str:
        try:
            link = await self._remote.link()
            await link.ask(
                "write", real := f"{self._remote.temp}/{file.name}", body=file.read_bytes()
            )
        except (OSError, Unreachable) as error:
            raise FileError(f"cannot copy {file.name} to {self.world.name}: {error}") from None
        return real

    def hides(self, real: str) -> bool:
        place = current_workplace()
        if self.world.disposable or (place and place.permission == "danger-full-access"):
            return False
        folded = real.casefold()
        stored = any(inside(folded, store) for store in self._stores)
        return stored or re.match(r"/proc/(\d+|kcore)(/|$)", real) is not None

    def _forbids(self, real: str, place: Workplace) -> str | None:
        if self.hides(real):
            return "it holds settings or secrets that tools may not change"
        if not self.world.disposable and ".git" in real.casefold().split("/"):
            return "git's own files can make it run code later (git commands may change them)"
        if place.permission != "read-only" and inside(real, self._remote.temp):
            return None
        return super()._forbids(real, place)

    async def _stat(self, real: str) -> Stat:
        return Stat(*await self._ask("stat", real))

    async def _read(self, real: str, offset: int, size: int | None) -> bytes:
        return await self._ask("read", real, offset, size)

    async def _list(self, real: str) -> dict[str, Kind]:
        return await self._ask("list", real)

    async def _write(self, real: str, data: bytes) -> None:
        await self._ask("write", real, body=data)

    async def _remove(self, real: str) -> None:
        await self._ask("remove", real)

    async def _ask(self, operation: str, *arguments: object, body: bytes | None = None) -> Any:
        try:
            return await (await self._remote.link()).ask(operation, *arguments, body=body)
        except Unreachable as error:
            raise FileError(str(error)) from None
