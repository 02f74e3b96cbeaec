"""Contract for subagents.

A screen reads `subagent/started` and `subagent/finished` in the parent's log, or `children_of`.
A child's id is that of its session; while it works it is also in `Agents.live`.
"""

import attrs

from dsh.agent import (
    Agent,
    Agents,
    Input,
    Phase,
    Stop,
    agent_created,
    agent_pre_step,
    agent_status,
    agent_unfinished,
)
from dsh.core import Context, Next, bounded, plugin
from dsh.jobs import Jobs

from ._records import (
    Child,
    Spent,
    SubagentFinished,
    SubagentMerged,
    SubagentStarted,
    children_of,
    logged_cost,
)
from ._run import FROM_PARENT, SOURCE, Run
from ._subagents import Subagents, family_cost, settle_family, stop_family
from ._types import Provider, Task, Worktrees

__all__ = [
    "FROM_PARENT",
    "SOURCE",
    "Child",
    "Config",
    "Provider",
    "Run",
    "Spent",
    "SubagentFinished",
    "SubagentMerged",
    "SubagentStarted",
    "Subagents",
    "Task",
    "Worktrees",
    "children_of",
    "family_cost",
    "logged_cost",
    "settle_family",
    "stop_family",
    "subagents",
]


@attrs.frozen
class Config:
    max_depth: int = bounded(1, at_least=0)
    max_active: int = bounded(8, at_least=1)  # for each parent
    max_steps: int = bounded(200, at_least=1)  # for each task


@plugin
def subagents(ctx: Context, agents: Agents, jobs: Jobs, config: Config) -> Subagents:
    """Runs subagents, within bounds."""
    service = Subagents(agents, jobs, config.max_depth, config.max_active)
    ctx.defer(service.close)

    @ctx.on(agent_created)
    async def recover(agent: Agent, resumed: bool) -> None:
        if resumed:
            service.recover(agent)

    @ctx.on(agent_pre_step)
    async def bound_steps(
        next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        run = agent.parent and service.running(agent.parent).get(agent.id)
        if run and run.steps >= config.max_steps:
            return Stop(f"it took its {config.max_steps} steps. A message makes it go on.")
        return await next(messages)

    @ctx.on(agent_status)
    def stop_with_parent(agent: Agent, phase: Phase) -> None:
        runs = service.running(agent)
        if runs and phase == "idle" and agent.outcome.reason.kind == "aborted":
            for run in runs.values():
                run.stop()

    @ctx.on(agent_unfinished)
    async def wait_for_children(agent: Agent) -> bool | None:
        return await service.wait_for_one(agent) or None

    return service
