"""A git worktree and branch for a subagent, so that parallel writers do not collide."""

from functools import cached_property

from dsh.agent import Agent
from dsh.core import Live, plugin
from dsh.subagents import Worktrees
from dsh.subprocess import Subprocess

__all__ = ["subagent_worktree"]


class _OnDemand:
    """Most sessions use no worktree, and so do not load the code for them."""

    def __init__(self, processes: Live[Subprocess]) -> None:
        self._processes = processes

    @cached_property
    def _git(self) -> Worktrees:
        from ._worktrees import GitWorktrees

        return GitWorktrees(self._processes)

    async def usable(self, parent: Agent) -> bool:
        return await self._git.usable(parent)

    async def enter(self, parent: Agent, child_id: str) -> str:
        return await self._git.enter(parent, child_id)

    async def save(self, parent: Agent, child_id: str) -> str:
        return await self._git.save(parent, child_id)

    async def merge(self, parent: Agent, child_id: str, *, markers: bool = False) -> str:
        return await self._git.merge(parent, child_id, markers=markers)


@plugin
def subagent_worktree(processes: Live[Subprocess]) -> Worktrees:
    """Git worktrees for subagents."""
    return _OnDemand(processes)
