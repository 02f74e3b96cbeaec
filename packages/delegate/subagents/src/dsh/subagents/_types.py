"""A task for a child, and the two extension points: who runs it, and where."""

from typing import Protocol

import msgspec

from dsh.agent import Agent, Loop
from dsh.core import service


class Task(msgspec.Struct, frozen=True):
    prompt: str
    description: str = ""  # a few words for screens; by default, the start of the prompt
    provider: str = "spawn"
    worktree: bool = False
    call_id: str = ""  # the tool call that asked for it


class Provider(msgspec.Struct, frozen=True):
    """A kind of child. Every child is an Agent, so logs, approvals and budgets cover all kinds."""

    description: str = ""  # for the model, which is not told of a provider without one
    forks: bool = False  # the child starts with its parent's history
    loop: Loop | None = None  # takes the child's steps, where another program does the work


@service("worktrees")
class Worktrees(Protocol):
    """Keeps a child's changes apart from its parent's folder until they are merged."""

    async def usable(self, parent: Agent) -> bool:
        """Whether the parent's children can have one."""
        ...

    async def enter(self, parent: Agent, child_id: str) -> str:
        """The child's folder. If it has none, one is made from the parent's files as they are."""
        ...

    async def save(self, parent: Agent, child_id: str) -> str:
        """Commit its changes, and return their branch. With none, remove it and return ""."""
        ...

    async def merge(self, parent: Agent, child_id: str, *, markers: bool = False) -> str:
        """Bring its changes into the parent's files, and say what was done.

        A conflict raises DshError and changes nothing; with `markers`, it is written out.
        """
        ...
