"""Children that this process runs, with the loop and the plugins that their parent has."""

from dsh.core import Context, plugin
from dsh.subagents import Provider, Subagents


@plugin
def subagent_local(ctx: Context, subagents: Subagents) -> None:
    """The providers `spawn`, with a fresh history, and `fork`, with a copy of the parent's."""
    subagents.register(ctx, "spawn", Provider())
    subagents.register(ctx, "fork", Provider(forks=True))
