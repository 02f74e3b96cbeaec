"""Runs on the other machine, on Python 3.9's standard library. It answers on stdin and stdout.

When its input ends or falls silent, it ends every process that it started.
"""

import asyncio
import base64
import inspect
import os
import platform
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from dsh.machine import disk
from dsh.machine.process import LocalProcess
from dsh.machine.secrets import is_secret
from dsh.subprocess import Command, Size

from ._frames import READY, Message, frame, take_frames

_ABANDONED = 300.0  # seconds without a message; dsh sends one every few seconds


class _Family:
    def __init__(self, process: LocalProcess) -> None:
        self.process = process
        self.flowing: tuple[asyncio.Event, ...] = (asyncio.Event(), asyncio.Event())
        for gate in self.flowing:
            gate.set()


class _Helper:
    def __init__(self, folder: str, as_text: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._folder = folder
        self._as_text = as_text
        self._families: dict[int, _Family] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._outbox: queue.SimpleQueue[tuple[bytes, asyncio.Event]] = queue.SimpleQueue()
        self._closed = asyncio.Event()
        self._heard = time.monotonic()
        self._environment = {k: v for k, v in os.environ.items() if not is_secret(k, v)}

    async def serve(self) -> None:
        # Threads, as the two ends may be pipes, or one and the same socket.
        for work in (self._read_input, self._write_output):
            threading.Thread(target=work, daemon=True).start()
        os.write(1, b"\n")  # ends a line that a login script left open
        self._outbox.put((READY, asyncio.Event()))
        while not self._closed.is_set() and time.monotonic() - self._heard < _ABANDONED:
            with suppress(asyncio.TimeoutError):  # not the built-in one before 3.11
                await asyncio.wait_for(self._closed.wait(), 10)  # noqa: TID251 (3.9 has no other)
        await asyncio.gather(*(it.process.kill(0.5) for it in self._families.values()))

    def _read_input(self) -> None:
        buffer = bytearray()
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while data := os.read(0, 1 << 20):
                    self._heard = time.monotonic()
                    buffer += data
                    for message, body in take_frames(buffer):
                        self._loop.call_soon_threadsafe(self._start, self._answer(message, body))
            self._loop.call_soon_threadsafe(self._closed.set)

    def _write_output(self) -> None:
        with suppress(OSError, RuntimeError):
            while True:
                data, written = self._outbox.get()
                rest = memoryview(base64.encodebytes(data) if self._as_text else data)
                while rest:
                    rest = rest[os.write(1, rest) :]
                self._loop.call_soon_threadsafe(written.set)

    def _start(self, work: Awaitable[object]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send(self, message: Message, data: bytes = b"") -> None:
        written = asyncio.Event()
        self._outbox.put((frame(message, data), written))
        await written.wait()

    async def _answer(self, message: Message, body: bytes) -> None:
        reply: Message = {"id": message["id"]}
        result: object = None
        operation: Callable[..., Any] = getattr(self, f"do_{message['do']}")
        arguments = [*message["with"], *([body] if message["body"] else [])]
        try:
            if inspect.iscoroutinefunction(operation):
                result = await operation(*arguments)
            else:
                result = await asyncio.to_thread(operation, *arguments)
        except Exception as error:
            reply["error"] = [type(error).__name__, getattr(error, "strerror", None) or str(error)]
        if message["id"] is not None:
            raw = result if isinstance(result, bytes) else None
            await self._send(reply if raw is not None else {**reply, "result": result}, raw or b"")

    # The machine

    async def do_ping(self) -> None:
        """The answer is the point."""

    def do_hello(self, workspace: str | None, create: bool) -> Message:
        os.mkdir(temp := os.path.join(self._folder, "tmp"))
        if workspace is not None:
            workspace = os.path.realpath(os.path.expanduser(workspace))
            if create:
                os.makedirs(workspace, exist_ok=True)
            if not os.path.isdir(workspace):
                raise OSError(f"the workspace {workspace} is not a folder there")
        return {
            "workspace": workspace,
            "home": os.path.realpath(os.path.expanduser("~")),
            "temp": temp,
            "platform": f"{platform.system()} {platform.machine()}",
        }

    def do_install(self, name: str, program: bytes) -> None:
        disk.replace(path := os.path.join(self._folder, "bin", name), program)
        os.chmod(path, 0o700)

    # Files

    def _expand(self, path: str) -> str:
        return disk.expand(path, lambda: f"{self._folder}/tmp")

    def do_resolve(self, workspace: str, path: str) -> list[str]:
        path = self._expand(path)
        return [disk.resolve(it) for it in (workspace, os.path.join(workspace, path))]

    def do_stat(self, real: str) -> object:
        return disk.describe(real)

    def do_list(self, real: str) -> object:
        return disk.entries(real)

    def do_read(self, real: str, offset: int, size: int | None) -> bytes:
        file, length = disk.open_regular(real)
        return disk.read_and_close(file, offset, size, length)

    def do_write(self, real: str, data: bytes) -> None:
        disk.replace(real, data)

    def do_remove(self, real: str) -> None:
        with disk.pinned(real) as path:
            os.unlink(path)

    # Processes

    async def do_spawn(self, number: int, given: Message) -> object:
        workspace, folder = str(given["workspace"]), str(given["cwd"])
        cwd = os.path.normpath(os.path.join(workspace, self._expand(folder)))
        if not os.path.isdir(cwd):
            raise NotADirectoryError(f"{cwd} is not a folder")
        env = {**self._environment, "TMPDIR": f"{self._folder}/tmp", "PWD": cwd, **given["env"]}
        env["PATH"] = f"{env.get('PATH', os.defpath)}:{self._folder}/bin"
        size = Size(*given["pty"]) if given["pty"] else None
        command = Command(
            given["argv"], stdin=given["stdin"], merge_stderr=given["merge"], pty=size
        )
        process = LocalProcess(command, cwd, env, lambda argv, spawn: spawn(argv))
        self._families[number] = _Family(process)
        self._start(self._attend(number, self._families[number]))
        return process.pid

    async def do_process(self, number: int, method: str, *arguments: Any) -> None:
        if family := self._families.get(number):
            given = [Size(*arguments)] if method == "resize" else arguments
            await getattr(family.process, method)(*given)
        elif method == "write":
            raise BrokenPipeError("the process has ended")

    async def do_flow(self, number: int, stream: int, wanted: bool) -> None:
        if (family := self._families.get(number)) and family.flowing:
            gate = family.flowing[stream]
            gate.set() if wanted else gate.clear()

    async def _attend(self, number: int, family: _Family) -> None:
        async def pump(stream: int, gate: asyncio.Event) -> None:
            reader = (family.process.stdout, family.process.stderr)[stream]
            while await gate.wait() and (data := await reader.read(1 << 18)):
                await self._send({"process": number, "stream": stream}, data)
            await self._send({"process": number, "stream": stream})

        pumps = asyncio.gather(*(pump(*pair) for pair in enumerate(family.flowing)))
        ended = await family.process.wait()
        gates, family.flowing = family.flowing, ()  # what is left is bounded, so nothing holds it
        for gate in gates:
            gate.set()
        await pumps
        del self._families[number]
        await self._send({"process": number, "exit": ended})


def main(folder: str, as_text: bool) -> None:
    async def serve() -> None:
        await _Helper(folder, as_text).serve()

    asyncio.run(serve())
