"""An E2B sandbox. It is found again by its name, so its files outlive a run of dsh."""

import asyncio
import base64
import hashlib
import os
import platform
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import attrs

from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.remote import Channel, Remote
from dsh.workplace import World
from e2b import AsyncSandbox, SandboxQuery

_LEASE = 300  # seconds that a sandbox runs on after dsh was last heard from


@attrs.frozen
class Config:
    template: str = "base"
    name: str | None = None  # by default, one for each folder that dsh is started in
    keep: bool = True  # pause it when dsh has gone; otherwise each run gets one that is deleted
    workspace: str = "~/workspace"
    api_key_env: str = "E2B_API_KEY"
    python: str = "python3"
    env: dict[str, str] = attrs.field(factory=dict[str, str])


class _Channel:
    """The SDK decodes a command's output as UTF-8, so the helper sends lines of base64."""

    def __init__(self) -> None:
        self._output = asyncio.Queue[str](16)
        self._rest = ""
        self._said = ""
        self._closed = False

    async def start(self, sandbox: AsyncSandbox, command: str) -> None:
        self._handle = await sandbox.commands.run(
            command,
            background=True,
            stdin=True,
            timeout=0,
            on_stdout=self._keep_stdout,
            on_stderr=self._keep_stderr,
            retain_output=False,
        )
        self._waiting = asyncio.ensure_future(self._wait())

    async def read(self) -> bytes:
        while text := await self._output.get():
            *lines, self._rest = (self._rest + text).split("\n")
            if data := b"".join(map(_decoded, lines)):
                return data
        return b""

    async def write(self, data: bytes) -> None:
        try:
            await self._handle.send_stdin(data)
        except Exception as error:
            await asyncio.wait([self._waiting], timeout=1)
            raise (BrokenPipeError(str(error)) if self._said else error) from None

    async def close(self) -> str:
        if not self._closed:
            self._closed = True
            while not self._output.empty():
                self._output.get_nowait()
            with suppress(Exception):  # the helper gives up by itself if this does not reach it
                await self._handle.close_stdin(request_timeout=2)
                await asyncio.wait([self._waiting], timeout=2)
            await self._handle.disconnect()
            self._waiting.cancel()
        return self._said

    async def _keep_stdout(self, text: str) -> None:
        if not self._closed:
            await self._output.put(text)

    def _keep_stderr(self, text: str) -> None:
        self._said = (self._said + text)[-2000:]

    async def _wait(self) -> None:
        with suppress(Exception):
            await self._handle.wait()
        await self._output.put("")


def _decoded(line: str) -> bytes:
    try:
        return base64.b64decode(line, validate=True)
    except ValueError:
        return b""  # a login script's


class _Machine:
    def __init__(self, config: Config, key: str) -> None:
        here = hashlib.sha256(os.fsencode(f"{platform.node()}:{os.getcwd()}")).hexdigest()[:12]
        self.name = config.name or f"dsh-{here if config.keep else os.urandom(6).hex()}"
        self._config = config
        self._account: dict[str, Any] = {"api_key": key}
        self._sandbox: AsyncSandbox | None = None

    async def run(self, command: str) -> Channel:
        config, labels = self._config, {"dsh": self.name, "template": self._config.template}
        known = self._sandbox.sandbox_id if self._sandbox else None
        if known is None and config.keep:
            pages = AsyncSandbox.list(SandboxQuery(metadata=labels), limit=1, **self._account)
            known = next((it.sandbox_id for it in await pages.next_items()), None)
        if known:
            self._sandbox = await AsyncSandbox.connect(known, _LEASE, **self._account)
        else:
            self._sandbox = await AsyncSandbox.create(
                config.template,
                _LEASE,
                labels,
                lifecycle={"on_timeout": "pause" if config.keep else "kill"},
                **self._account,
            )
        await (channel := _Channel()).start(self._sandbox, command)
        return channel

    async def renew(self) -> None:
        while True:
            await asyncio.sleep(_LEASE / 5)
            if self._sandbox:
                with suppress(Exception):  # a lasting fault shows as a lost connection
                    await self._sandbox.set_timeout(_LEASE)

    async def release(self) -> None:
        if self._sandbox and not self._config.keep:
            with suppress(Exception):  # its lease ends it otherwise
                await self._sandbox.kill(request_timeout=3)


@plugin(acts=True)
async def e2b_world(
    ctx: Context, credentials: Credentials, config: Config
) -> AsyncIterator[Remote]:
    """Connects to an E2B sandbox, for `fs-remote` and `subprocess-remote`."""
    machine = _Machine(config, credentials.require(config.api_key_env))
    ctx.defer(machine.release, "sandbox")
    ctx.spawn(machine.renew())
    async with Remote(
        World(f"e2b://{machine.name}", disposable=True),
        machine.run,
        workspace=config.workspace,
        env=config.env,
        python=config.python,
        as_text=True,
    ) as remote:
        yield remote
