"""Contract for MCP servers that come from elsewhere than a file: a row, or an editor."""

from collections.abc import Callable
from typing import Protocol

from dsh.core import Context, service
from dsh.llm import Json


@service("mcp")
class McpServers(Protocol):
    def add(self, ctx: Context, name: str, definition: Json) -> Callable[[], None]:
        """Serve the agents in the scope of `ctx`, and their subagents, until it closes.

        `definition` is an entry of `mcpServers`, taken literally. It hides a file's server of
        the same name. Raises DshError if it is malformed. The returned function withdraws it.
        """
        ...
