"""Contract for tools."""

import attrs

from dsh.core import Context, Tree, bounded, plugin

from ._pool import Pool
from ._tools import Tools, Traits
from ._types import (
    Tool,
    ToolCall,
    ToolError,
    ToolResult,
    tools_crashed,
    tools_execute,
    tools_output,
    tools_post_execute,
    tools_pre_execute,
)

__all__ = [
    "Config",
    "Pool",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Tools",
    "Traits",
    "tools",
    "tools_crashed",
    "tools_execute",
    "tools_output",
    "tools_post_execute",
    "tools_pre_execute",
]


@attrs.frozen
class Config:
    max_parallel: int = bounded(10, at_least=1)
    timeout: float = bounded(600.0, above=0)


@plugin
def tools(ctx: Context, tree: Tree, config: Config) -> Tools:
    """The registry of tools, and the pipeline that their calls pass."""
    return Tools(ctx, tree, config.max_parallel, config.timeout)
