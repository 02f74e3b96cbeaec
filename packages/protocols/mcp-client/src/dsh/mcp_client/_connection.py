"""One server, kept connected. The SDK is imported in a thread, while the server starts."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dsh.core import DshError, describe
from dsh.mcp.definitions import Definition
from dsh.subprocess import Command, Process

if TYPE_CHECKING:
    from ._link import Link

State = Literal["connecting", "connected", "reconnecting", "failed", "stopped"]

_ATTEMPTS = 10
_STEADY_SECONDS = 30  # a connection that lasted this long has its attempts back
_GRACE = 0.5  # seconds to leave after its input closes, and again after TERM


class Connection:
    def __init__(
        self, definition: Definition, workspace: str, unapproved: Callable[[], Path | None]
    ) -> None:
        self.definition = definition
        self.name = definition.name
        self.state: State = "connecting"
        self.problem = ""
        self.link: Link | None = None  # the last one; its tools stay listed while it is down
        self._workspace = workspace
        self._unapproved = unapproved
        self._began: float | None = None
        self._settled = asyncio.Event()
        self._wanted = asyncio.Event()
        self._stderr = b""
        self._probe = True

    async def settle(self, patience: float) -> None:
        """Wait for the first attempt, until the server has had `patience` seconds."""
        while self.state == "connecting":
            left = patience - (time.monotonic() - self._began if self._began else 0)
            if left <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._settled.wait()

    def retire(self) -> None:
        self.state, self.problem = "stopped", "it was removed or restarted."
        self._settled.set()

    async def ready(self) -> "Link":
        """For a call: a server that is down is tried again at once."""
        if self.state == "connected" and self.link and not self.link.lost:
            return self.link
        if self.state != "stopped":
            self._settled.clear()
            self._wanted.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.definition.timeout):
                    await self._settled.wait()
        if self.state != "connected" or not self.link:
            why = self.problem or "it has not answered."
            raise DshError(f"the MCP server {self.name} is not connected: {why}")
        return self.link

    async def run(self, leaving: "set[asyncio.Task[None]]") -> None:
        """`leaving` are servers on their way out, which may hold a port or a lock."""
        if leaving:
            await asyncio.wait(leaving)
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self._attempt()
            except Exception as error:
                said = self._stderr.decode(errors="backslashreplace").strip()
                self.problem = f"{describe(error)} It printed: {said}" if said else describe(error)
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # a failing clean-up took its place
            if not self.link:  # some older servers quit when their first message is no handshake
                self._probe = not self._probe
                if not self._probe:
                    continue
            steady = self.state == "connected" and time.monotonic() - began > _STEADY_SECONDS
            failures = 1 if steady else failures + 1
            if self.state != "connected":
                self._wanted.clear()
                self._settled.set()
            self.state = "reconnecting" if failures < _ATTEMPTS else "failed"
            pause = min(0.25 * 2**failures, 30) if failures < _ATTEMPTS else None
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wanted.wait()

    async def _attempt(self) -> None:
        self._stderr = b""
        if path := self._unapproved():
            raise DshError(f"{path} has changed since you approved it. Type /mcp restart.")
        async with AsyncExitStack() as stack:
            process = self._spawn(stack) if self.definition.argv else None
            await asyncio.to_thread(import_module, f"{__package__}._link")
            from ._link import Link

            self._began = self._began or time.monotonic()
            await Link(self.definition, self._workspace, process, self._probe).serve(
                self._connected
            )

    def _connected(self, link: "Link") -> None:
        self.link, self.state, self.problem = link, "connected", ""
        self._wanted.clear()
        self._settled.set()

    def _spawn(self, stack: AsyncExitStack) -> Process:
        """On this machine, whichever world the tools are in, since it is defined here."""
        from dsh.machine.process import LocalProcess

        it = self.definition
        if not os.path.isdir(it.cwd):
            raise DshError(f"its `cwd`, {it.cwd}, is not a folder.")
        try:
            command = Command(it.argv, stdin=True)
            process = LocalProcess(command, it.cwd, it.environment, lambda argv, run: run(argv))
        except FileNotFoundError:
            hint = "Put its arguments in `args`." if " " in it.argv[0] else "Give its whole path."
            raise DshError(f"{it.argv[0]} is not installed, or not on PATH. {hint}") from None
        listening = asyncio.create_task(self._keep_stderr(process))

        async def stop() -> None:
            try:
                await process.close_stdin()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GRACE if self.link else 0):
                        await process.wait()
            finally:
                await process.kill(_GRACE)
                await listening

        stack.push_async_callback(stop)
        return process

    async def _keep_stderr(self, process: Process) -> None:
        while data := await process.stderr.read(65_536):
            self._stderr = (self._stderr + data)[-600:]
