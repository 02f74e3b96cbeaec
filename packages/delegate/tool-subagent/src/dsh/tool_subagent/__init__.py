"""The model's means to delegate."""

from ._command import command_agents
from ._providers import subagent_local
from ._tools import tool_subagent
from ._workflow import tool_workflow

__all__ = ["command_agents", "subagent_local", "tool_subagent", "tool_workflow"]
