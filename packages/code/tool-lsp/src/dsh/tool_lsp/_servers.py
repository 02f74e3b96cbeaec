"""Starts servers on first use. A session shares them with its subagents, and they end with it."""

import asyncio
import os
import shlex

from dsh.agent import Agent
from dsh.approval import ApprovalRequest, Approvals
from dsh.sandbox import sandbox_gap
from dsh.subprocess import Command, SpawnError, Subprocess
from dsh.tools import ToolCall, ToolError
from dsh.workplace import Workplace, World, working_in

from ._config import Config, ServerConfig
from ._server import Server

_START = 60.0


class _Group:
    def __init__(self) -> None:
        self.servers: list[Server] = []
        self.starting = asyncio.Lock()


class Servers:
    def __init__(self) -> None:
        self._groups: dict[tuple[Workplace, World], _Group] = {}

    def running(self, call: ToolCall, world: World, path: str) -> Server | None:
        group = self._groups.get((_place(call.agent), world))
        fit = (it for it in (group.servers if group else ()) if it.config.language_of(path))
        return next((it for it in fit if it.ready and not it.ended), None)

    async def start(
        self, call: ToolCall, subprocess: Subprocess, config: Config, root: str, path: str
    ) -> Server:
        if (key := (_place(call.agent), subprocess.world)) not in self._groups:
            self._groups[key] = _Group()
            call.agent.root.ctx.defer(lambda: _close(self._groups.pop(key)), "language servers")
        group = self._groups[key]
        async with group.starting:
            if server := self.running(call, subprocess.world, path):
                return server
            chosen = await _installed(subprocess, config.candidates(path), path)
            with working_in(await _allowed(call, subprocess.world, chosen)):
                process = await subprocess.spawn(Command(chosen.command, stdin=True))
            group.servers.append(server := Server(chosen, process, root))
            try:
                async with asyncio.timeout(_START):
                    await server.start()
            except BaseException as error:
                await server.close()
                if isinstance(error, TimeoutError):
                    raise ToolError(f"{server.name} did not start in {_START:g} s.") from None
                raise
            return server

    async def close(self) -> None:
        await asyncio.gather(*map(_close, self._groups.values()))


def _place(agent: Agent) -> Workplace:
    return agent.workplace._replace(session_id=agent.root.id)


async def _close(group: _Group) -> None:
    await asyncio.gather(*(server.close() for server in group.servers))


async def _installed(subprocess: Subprocess, known: list[ServerConfig], path: str) -> ServerConfig:
    remedy = "The user can add one under `servers` in the config of the row tool-lsp. Use grep."
    for server in known:
        probe = ["sh", "-c", 'command -v "$0"']
        try:
            found = await subprocess.run(Command([*probe, server.command[0]], sandboxed=False))
        except SpawnError as error:
            raise ToolError(f"cannot look for a language server: {error}") from None
        if found.code == 0:
            return server
    tried = f" Not on PATH: {', '.join(it.command[0] for it in known)}." if known else ""
    raise ToolError(f"there is no language server for {os.path.basename(path)}.{tried} {remedy}")


async def _allowed(call: ToolCall, world: World, server: ServerConfig) -> Workplace:
    """A server may run a workspace's code, such as build scripts, so it counts as a command."""
    agent, place = call.agent, _place(call.agent)
    if place.permission == "danger-full-access" or not (
        gap := sandbox_gap(agent.ctx, world, place)
    ):
        return place
    request = ApprovalRequest(
        agent=agent,
        tool=call.name,
        reason=f"This language server would run unconfined for the session, as {gap}.",
        call_id=call.id,
        grant="danger-full-access",
        command=shlex.join(server.command),
    )
    if not (decision := await agent.ctx.require(Approvals).ask(request)).allowed:
        raise ToolError(f"{decision.refusal} The language server would run unconfined, as {gap}.")
    return place._replace(permission="danger-full-access")
