"""The MCP tools that one agent is offered. They change only between steps."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from dsh.agent import Agent
from dsh.core import Context, DshError, nearest
from dsh.llm import ToolSchema
from dsh.session import Record
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolError, ToolResult, Tools

from ._calls import RemoteTool, list_resources
from ._connection import Connection
from ._content import parts_of, public_name

if TYPE_CHECKING:
    from ._link import Link

_MAX_SCHEMA_BYTES = 64_000
_MAX_NAMES_BYTES = 12_000
_MAX_INSTRUCTIONS = 2000
_FOUND = 5


class ToolsLoaded(Record, frozen=True):
    """The MCP tools whose schemas the model has asked for."""

    TYPE = "mcp/loaded"
    names: tuple[str, ...]


class Outfit:
    def __init__(self, ctx: Context, agent: Agent, max_tools: int) -> None:
        self._ctx = ctx
        self._agent = agent
        self._max_tools = max_tools
        self._registered: Context | None = None
        self._basis: object = None
        self._servers: dict[str, Connection] = {}
        self._all: dict[str, RemoteTool] = {}

    async def update(self, servers: Sequence[Connection]) -> None:
        tools, prompt = self._ctx.require(Tools), self._ctx.get(SystemPrompt)
        links = {it.name: it.link for it in servers if it.link}
        listed = [(it, it.link, it.link and it.link.tools) for it in servers]
        if (basis := (tools, prompt, self._loaded, listed)) == self._basis:
            return
        if self._registered:
            await self._registered.close()
        ctx = self._registered = self._ctx.child("mcp", self._ctx.scope)
        self._basis, self._servers = basis, {it.name: it for it in servers}
        self._all = {
            public_name(name, it.name): RemoteTool(self._servers[name], it)
            for name, link in links.items()
            for it in link.tools
        }
        size = sum(len(json.dumps(it.parameters)) + len(it.about) for it in self._all.values())
        on_demand = len(self._all) > self._max_tools or size > _MAX_SCHEMA_BYTES
        if any(it.has_resources for it in links.values()):
            tools.register(ctx, name="mcp__resources", read_only=True, kind="read")(self._resources)
        if on_demand:
            tools.register(ctx, name="mcp__load", read_only=True, kind="search")(self._load)
        for name in self._loaded if on_demand else self._all:
            if it := self._all.get(name):
                # Never `read_only`: that is the server's own claim, and would pass plan mode.
                schema = ToolSchema(name, it.about, it.parameters)
                tools.register_schema(ctx, schema, it.call, parallel=it.overlaps, timeout=None)
        if prompt and (text := self._briefing(links, on_demand)):
            prompt.fact(ctx, "MCP servers", lambda _: text if self._is_offered(tools) else None)

    def _is_offered(self, tools: Tools) -> bool:
        """A work mode may leave them all out."""

        def check(_: object) -> bool:
            return any(
                it[:5] == "mcp__" and tools.usable(self._ctx, it) for it in tools.all(self._ctx)
            )

        return self._ctx.scope.view((self, "offered"), check)

    @property
    def _loaded(self) -> tuple[str, ...]:
        logged = self._agent.session.latest(ToolsLoaded)
        return logged.names if logged else ()

    def _briefing(self, links: "dict[str, Link]", on_demand: bool) -> str:
        lines: list[str] = []
        for name, link in links.items():
            if link.instructions:
                lines.append(f"{name} says: {link.instructions[:_MAX_INSTRUCTIONS]}")
            if on_demand and link.tools:
                names = " ".join(it.name for it in link.tools)
                cut = names[: _MAX_NAMES_BYTES // len(links)]
                shown = names if cut == names else f"{cut.rpartition(' ')[0]} and more"
                lines.append(f"{name} has {len(link.tools)} tools for mcp__load: {shown}")
        return "\n".join(lines).replace("</context", "<\\/context")

    async def _load(self, query: Annotated[str, "tools' names, or words to search for"]) -> str:
        """Find tools of the MCP servers, and make them callable from your next step on."""
        terms = set(re.split(r"[\s,]+", query))
        found = [name for name, it in self._all.items() if terms & {name, it.name}]
        words = _words(query)
        if len(found) < len(terms - {""}):  # not just names
            scores = {
                name: 3 * len(words & _words(name[5:])) + len(words & _words(it.about))
                for name, it in self._all.items()
            }
            ranked = sorted(filter(scores.get, scores), key=lambda name: -scores[name])
            found = list(dict.fromkeys([*found, *ranked]))[: max(_FOUND, len(found))]
        if not found:
            raise ToolError(f"no MCP tool matches. Try other words.{nearest(query, self._all)}")
        self._agent.session.append(ToolsLoaded(tuple(dict.fromkeys([*self._loaded, *found]))))
        return f"Loaded: {', '.join(found)}"

    async def _resources(self, server: str = "", uri: str = "") -> ToolResult:
        """Read the resource `uri` of an MCP server. Without `uri`, list resources."""
        able = {name: it for name, it in self._servers.items() if it.link and it.link.has_resources}
        if (server or (uri and len(able) > 1)) and server not in able:
            raise ToolError(f"give as `server` one of: {', '.join(able)}.")
        chosen = [able[server]] if server else list(able.values())
        if uri:
            link = await chosen[0].ready()
            found = await link.ask(link.client.read_resource(uri))
            return ToolResult.of(parts_of(self._ctx, found.contents) or "(empty)")
        lines: list[str] = []
        for it in chosen:
            try:
                lines += [f"Server {it.name}:", *await list_resources(it)]
            except DshError as error:
                lines.append(str(error))
        return ToolResult.of("\n".join(lines))


def _words(text: str) -> set[str]:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|[^\x00-\x7f]", text)
    return {it.lower().removesuffix("s") for it in found}
