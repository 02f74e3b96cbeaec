"""One server as a row, in the original's form."""

from pathlib import Path
from typing import Literal

import attrs

from dsh.core import Context, plugin
from dsh.mcp import McpServers


@attrs.frozen
class Config:
    serverName: str
    transport: Literal["stdio", "streamable-http", "sse"] | None = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = attrs.field(factory=dict[str, str])
    cwd: Path | None = None
    url: str = ""
    headers: dict[str, str] = attrs.field(factory=dict[str, str])
    toolCallTimeoutMs: int = 60_000
    ask: bool = False


@plugin(acts=True)
def mcp_client(ctx: Context, servers: McpServers, config: Config) -> None:
    """Adds one MCP server."""
    definition = attrs.asdict(config) | {"cwd": config.cwd and str(config.cwd)}
    servers.add(ctx, config.serverName, definition)
