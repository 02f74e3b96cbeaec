"""The model's means to delegate."""

from ._providers import subagent_local
from ._tools import tool_subagent
from ._workflow import tool_workflow

__all__ = ["subagent_local", "tool_subagent", "tool_workflow"]
