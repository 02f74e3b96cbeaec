"""Processes through the helper. No sandbox holds them, so the permission policy asks first."""

import asyncio
import platform
import shutil
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

from dsh.subprocess import GRACE, Command, Exit, Process, Signal, Size, SpawnError, Subprocess
from dsh.workplace import Workplace, require_workplace

from ._frames import Message
from ._link import Link, Unreachable
from ._remote import Remote

_LENT = ("rg",)  # programs that come with dsh, and are copied to a like machine that lacks them


class _Flow:
    """What a StreamReader calls on its transport, when it is full and when it has room again."""

    def __init__(self, link: Link, number: int, stream: int) -> None:
        self.pause_reading = lambda: link.tell("flow", number, stream, False)
        self.resume_reading = lambda: link.tell("flow", number, stream, True)


class RemoteProcess(Process):
    def __init__(self, link: Link) -> None:
        self.number = next(link.numbers)
        self._link = link
        self._exit: Exit | None = None
        self._over = asyncio.Event()
        self._readers = (asyncio.StreamReader(limit=1 << 20), asyncio.StreamReader(limit=1 << 20))
        self.stdout, self.stderr = self._readers
        for stream, reader in enumerate(self._readers):
            flow: Any = _Flow(link, self.number, stream)
            reader.set_transport(flow)
        link.listeners[self.number] = self._hear

    async def write(self, data: bytes) -> None:
        try:
            await self._link.ask("process", self.number, "write", body=data)
        except Unreachable as error:
            raise BrokenPipeError(str(error)) from None

    async def close_stdin(self) -> None:
        await self._do("close_stdin")

    async def resize(self, size: Size) -> None:
        await self._do("resize", *size)

    async def signal(self, name: Signal) -> None:
        await self._do("signal", name)

    async def wait(self) -> Exit:
        await self._over.wait()
        if self._exit is None:
            raise SpawnError(self._link.lost)
        return self._exit

    async def kill(self, grace: float = GRACE) -> Exit:
        if not self._over.is_set():
            self._link.tell("process", self.number, "kill", grace)
        await self._over.wait()
        return self._exit or Exit(-1)

    async def _do(self, method: str, *arguments: object) -> None:
        with suppress(Unreachable):  # `wait` reports it
            await self._link.ask("process", self.number, method, *arguments)

    def _hear(self, message: Message | None, data: bytes) -> None:
        if message and "stream" in message:
            reader = self._readers[int(message["stream"])]
            reader.feed_data(data) if data else reader.feed_eof()
            return
        self._exit = Exit(*message["exit"]) if message else None
        self._link.listeners.pop(self.number, None)
        for reader in self._readers:
            reader.feed_eof()
        self._over.set()


class RemoteSubprocess(Subprocess):
    def __init__(self, remote: Remote) -> None:
        self.world = remote.world
        self._remote = remote

    async def spawn(self, command: Command) -> Process:
        place = require_workplace(f"run {(program := command.argv[0])}")
        free = self.world.disposable and place.permission != "read-only"
        if command.sandboxed and not free and place.permission != "danger-full-access":
            raise SpawnError(
                "this cannot run without approval for danger-full-access, as the sandbox does not "
                f"reach {self.world.name}."
            )
        try:
            link = await self._remote.link()
            try:
                return await self._start(link, command, place)
            except FileNotFoundError:
                if not (own := self._lendable(program)):
                    raise
            await link.ask("install", program, body=own.read_bytes())
            return await self._start(link, command, place)
        except Unreachable as error:
            raise SpawnError(str(error)) from None
        except FileNotFoundError:
            why = "it is not installed there, or not on PATH"
        except OSError as error:
            why = str(error)
        raise SpawnError(f"cannot run {program} on {self.world.name}: {why}.")

    async def _start(self, link: Link, command: Command, place: Workplace) -> Process:
        own = {"DSH_SHELL": "1", "DSH_SESSION_ID": place.session_id}
        given = {
            "argv": list(command.argv),
            "workspace": self._remote.workspace,
            "cwd": command.cwd or "",
            "env": {**own, **self._remote.env, **command.env},
            "stdin": command.stdin,
            "merge": command.merge_stderr,
            "pty": command.pty,
        }
        process = RemoteProcess(link)
        try:
            process.pid = await link.ask("spawn", process.number, given)
        except BaseException:  # after a cancel it starts all the same
            link.listeners.pop(process.number, None)
            link.tell("process", process.number, "kill", 0)
            raise
        return process

    def _lendable(self, program: str) -> Path | None:
        alike = self._remote.platform == f"{platform.system()} {platform.machine()}"
        found = shutil.which(program, path=sysconfig.get_path("scripts"))
        return Path(found) if found and alike and program in _LENT else None
