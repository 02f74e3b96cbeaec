"""A server's tool, and a call to it."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING

from dsh.approval.consent import confirm
from dsh.llm import Json, Text, text_of
from dsh.tools import ToolCall, ToolResult

from ._connection import Connection
from ._content import parts_of

if TYPE_CHECKING:
    from mcp_types import Tool

_MAX_DESCRIPTION = 4000
_ALTERNATIVES = ("anyOf", "oneOf", "allOf")


class RemoteTool:
    def __init__(self, server: Connection, tool: "Tool") -> None:
        self._server = server
        self.name = tool.name
        self.about = (tool.description or tool.title or tool.name)[:_MAX_DESCRIPTION]
        self.parameters = _plain_object(tool.input_schema)
        self.overlaps = bool(tool.annotations and tool.annotations.read_only_hint)

    async def call(self, call: ToolCall) -> ToolResult:
        async def show(progress: float, total: float | None, message: str | None) -> None:
            call.show(f"{message or f'{progress:g}' + (f' of {total:g}' if total else '')}\n")

        await self._get_leave(call)
        link = await self._server.ready()
        request = link.client.call_tool(self.name, call.arguments, progress_callback=show)
        result = await link.ask(request)
        content = [it for it in parts_of(call.agent.ctx, result.content) if it != Text("")]
        if result.structured_content is not None and not text_of(content):
            content.append(Text(json.dumps(result.structured_content, ensure_ascii=False)))
        return ToolResult.of(content or "(no output)", is_error=result.is_error)

    async def _get_leave(self, call: ToolCall) -> None:
        permission, server = call.workplace.permission, self._server
        if permission == "read-only" or (server.definition.ask and permission == "workspace-write"):
            reason = f"The MCP server {server.name} acts outside the sandbox."
            await confirm(call.agent, call.name, call.id, call.arguments, reason)


def _plain_object(schema: Json) -> Json:
    """Providers refuse a whole request over one schema that is anything else at its top."""
    properties: Json = {}
    for key in _ALTERNATIVES:
        for branch in schema.get(key) or ():
            with suppress(AttributeError, TypeError):
                for name, rule in branch.get("properties", {}).items():
                    known = properties.setdefault(name, rule)
                    properties[name] = rule if known == rule else {"anyOf": [known, rule]}
    rest = {key: it for key, it in schema.items() if key not in (*_ALTERNATIVES, "not", "enum")}
    return rest | {"type": "object", "properties": properties | (schema.get("properties") or {})}


async def list_resources(server: Connection) -> list[str]:
    link = await server.ready()
    fixed = await link.ask(link.pages(link.client.list_resources, "resources"))
    templates = await link.ask(
        link.pages(link.client.list_resource_templates, "resource_templates")
    )
    named = [*((it.uri, it) for it in fixed), *((it.uri_template, it) for it in templates)]
    return [f"- {uri}: {it.description or it.name}" for uri, it in named]
