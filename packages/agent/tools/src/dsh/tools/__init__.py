"""Contract for tools."""

import attrs

from dsh.core import Tree, plugin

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
    max_parallel: int = attrs.field(default=10, validator=attrs.validators.ge(1))
    timeout: float = attrs.field(default=600.0, validator=attrs.validators.gt(0))


@plugin
def tools(tree: Tree, config: Config) -> Tools:
    """The registry of tools, and the pipeline that their calls pass."""
    return Tools(tree, config.max_parallel, config.timeout)
