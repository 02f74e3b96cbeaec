"""The MCP client. Until a server is configured, only this module is loaded."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from dsh.agent import Agent, Input, Stop, agent_created, agent_pre_step
from dsh.commands import Command, Invocation, commands_listed
from dsh.core import Context, Home, Next, Registry, bounded, plugin
from dsh.llm import Json
from dsh.mcp import McpServers

if TYPE_CHECKING:
    from ._hub import Hub

_FRESH_SECONDS = 1.0


@attrs.frozen
class Config:
    wait: float = bounded(3.0, at_least=0)  # seconds that a request waits for a new server
    max_tools: int = bounded(40, at_least=0)  # with more than these, schemas load on demand


class _Servers:
    def __init__(self, ctx: Context, home: Home, config: Config) -> None:
        self._ctx = ctx
        self._home = home
        self._config = config
        self._given = ctx.keep("given", lambda: Registry[Json]("MCP server"))
        self._hub: Hub | None = None
        self._quiet_until = 0.0

    def add(self, ctx: Context, name: str, definition: Json) -> Callable[[], None]:
        from dsh.mcp.definitions import define

        define(name, definition, "")
        self._quiet_until = 0.0
        return self._given.add(ctx, name, definition)

    @property
    def hub(self) -> "Hub":
        from ._hub import Hub

        wait, most = self._config.wait, self._config.max_tools
        self._hub = self._hub or Hub(self._ctx, self._home, self._given, wait, most)
        return self._hub

    def in_use(self, agent: Agent) -> bool:
        if self._hub:
            return True
        if agent.progress.step and time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + _FRESH_SECONDS
        files = (f"{self._home.path}/mcp.json", f"{agent.root.cwd}/.mcp.json")
        return bool(self._given.view(agent.root.ctx)) or any(map(os.path.exists, files))


@plugin(acts=True)
def mcp(ctx: Context, home: Home, config: Config) -> McpServers:
    """Connects to MCP servers, for their tools, resources and prompts."""
    servers = _Servers(ctx, home, config)

    @ctx.on(agent_created)
    async def start_early(agent: Agent) -> None:
        if not agent.parent and servers.in_use(agent):
            servers.hub.follow(agent)

    @ctx.on(agent_pre_step, priority=100)
    async def equip(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        if not servers.in_use(agent):
            return await next(messages)
        admitted = await servers.hub.before_step(agent, messages)
        return admitted if isinstance(admitted, Stop) else await next(admitted)

    async def show(invocation: Invocation) -> str:
        return await servers.hub.command(invocation)

    @ctx.on(commands_listed)
    def offer(agent: Agent, commands: dict[str, Command]) -> None:
        about = "Show each MCP server's state, or start servers afresh."
        commands["mcp"] = Command("mcp", about, "[restart [NAME]]", show)
        if servers.in_use(agent):
            commands.update(servers.hub.prompts(agent))

    return servers
