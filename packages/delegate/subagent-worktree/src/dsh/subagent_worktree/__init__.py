"""A git worktree and branch for a subagent, so that parallel writers do not collide."""

from dsh.core import Live, plugin
from dsh.subagents import Worktrees
from dsh.subprocess import Subprocess

from ._worktrees import GitWorktrees

__all__ = ["subagent_worktree"]


@plugin
def subagent_worktree(processes: Live[Subprocess]) -> Worktrees:
    """Git worktrees for subagents."""
    return GitWorktrees(processes)
