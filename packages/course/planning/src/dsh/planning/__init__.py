"""The todo list and plan mode."""

from ._plan import plan_mode
from ._todo import tool_todo

__all__ = ["plan_mode", "tool_todo"]
