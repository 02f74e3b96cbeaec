"""Agents inside a Python program: `Dsh`, or `AsyncDsh` for asyncio."""

from dsh.approval import ApprovalRequest
from dsh.history import AssistantSaid, ToolCalled, ToolReturned
from dsh.llm import Delta
from dsh.tools import ToolError

from ._conversation import AsyncConversation, Event, Result, RunFailed
from ._host import AsyncDsh, Options
from ._sync import Conversation, Dsh
from ._tools import tool

__all__ = [
    "ApprovalRequest",
    "AssistantSaid",
    "AsyncConversation",
    "AsyncDsh",
    "Conversation",
    "Delta",
    "Dsh",
    "Event",
    "Options",
    "Result",
    "RunFailed",
    "ToolCalled",
    "ToolError",
    "ToolReturned",
    "tool",
]
