"""A machine reached by SSH. It reads `~/.ssh/config`, uses the agent, and checks the host key."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import asyncssh
import attrs

from dsh.core import plugin
from dsh.remote import Channel, Remote, Unreachable
from dsh.workplace import World


@attrs.frozen
class Config:
    host: str  # a name, an alias from ~/.ssh/config, or USER@NAME
    workspace: str | None = None  # by default, the same path as the session's folder here
    port: int | None = None
    identity_file: str | None = None
    known_hosts: str | None = None
    python: str = "python3"
    env: dict[str, str] = attrs.field(factory=dict[str, str])


class _Channel:
    def __init__(
        self, connection: asyncssh.SSHClientConnection, process: asyncssh.SSHClientProcess[bytes]
    ) -> None:
        self._connection = connection
        self._process = process
        self._said = b""
        self._listening = asyncio.ensure_future(self._keep_stderr())

    async def read(self) -> bytes:
        return await self._process.stdout.read(1 << 20)

    async def write(self, data: bytes) -> None:
        self._process.stdin.write(data)
        await self._process.stdin.drain()

    async def close(self) -> str:
        with suppress(OSError, asyncssh.Error):
            self._process.stdin.write_eof()
        await asyncio.wait([self._listening], timeout=2)  # it ends when the helper has tidied up
        self._connection.abort()
        await self._listening
        return self._said.decode(errors="replace")

    async def _keep_stderr(self) -> None:
        with suppress(OSError, asyncssh.Error):
            while data := await self._process.stderr.read(65_536):
                self._said = (self._said + data)[-2000:]


def _options(config: Config) -> dict[str, Any]:
    user, _, host = config.host.rpartition("@")
    paths = {"client_keys": config.identity_file, "known_hosts": config.known_hosts}
    given: dict[str, Any] = {
        **{name: os.path.expanduser(path) for name, path in paths.items() if path},
        **{name: it for name, it in {"username": user, "port": config.port}.items() if it},
        "host": host,
    }
    if asyncssh.SSHClientConnectionOptions(config=(), **given).known_hosts is None:
        raise Unreachable("~/.ssh/config turns host key checks off. Set `known_hosts` in the row.")
    # Commands there are the model's, so they get neither the agent nor the display.
    return {**given, "agent_forwarding": False, "x11_forwarding": False}


async def _run(config: Config, command: str) -> Channel:
    try:
        connection = await asyncssh.connect(**await asyncio.to_thread(_options, config))
    except asyncssh.HostKeyNotVerifiable:
        raise Unreachable(
            "its host key is not in known_hosts, or has changed. Connect once with `ssh`, and "
            "check the fingerprint."
        ) from None
    except asyncssh.PermissionDenied:
        raise Unreachable(
            "it accepted no key. Add yours to ssh-agent, or set `identity_file`; dsh asks for no "
            "password."
        ) from None
    except asyncssh.KeyImportError as error:
        raise Unreachable(f"its key cannot be read ({error}). Add it to ssh-agent.") from None
    try:
        process: Any = await connection.create_process(command, encoding=None, request_pty=False)
    except BaseException:
        connection.abort()
        raise
    return _Channel(connection, process)


@plugin(acts=True)
async def ssh(config: Config) -> AsyncIterator[Remote]:
    """Connects to a machine by SSH, for `fs-remote` and `subprocess-remote`."""
    async with Remote(
        World(f"ssh://{config.host}{f':{config.port}' if config.port else ''}"),
        lambda command: _run(config, command),
        workspace=config.workspace,
        env=config.env,
        python=config.python,
    ) as remote:
        yield remote
