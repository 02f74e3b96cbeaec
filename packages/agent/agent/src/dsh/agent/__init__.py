"""Contract for agents."""

import asyncio
from collections.abc import AsyncIterator

import attrs

from dsh.core import Context, Gate, Live, flag, plugin, plugins_closing
from dsh.session import Sessions
from dsh.workplace import PERMISSIONS, Permission

from ._agent import Agent, Outcome
from ._agents import DELEGATOR, Agents, workspace_of
from ._events import (
    Input,
    Loop,
    Phase,
    Stop,
    agent_closing,
    agent_compacting,
    agent_created,
    agent_delta,
    agent_loop_error,
    agent_pre_step,
    agent_request,
    agent_request_error,
    agent_status,
    agent_turn_stopping,
    agent_unfinished,
)
from ._inbox import Dropped, Inbox, Queued, Target
from ._steps import begin_step, end_step, settle

__all__ = [
    "DELEGATOR",
    "Agent",
    "Agents",
    "Dropped",
    "Inbox",
    "Input",
    "Loop",
    "Outcome",
    "Phase",
    "Queued",
    "Stop",
    "Target",
    "agent_closing",
    "agent_compacting",
    "agent_created",
    "agent_delta",
    "agent_loop_error",
    "agent_pre_step",
    "agent_request",
    "agent_request_error",
    "agent_status",
    "agent_turn_stopping",
    "agent_unfinished",
    "begin_step",
    "end_step",
    "settle",
    "workspace_of",
]


@attrs.frozen
class Config:
    permission: Permission | None = flag(
        "--permission",
        default=None,
        choices=PERMISSIONS,
        help="What tools may do without asking. A new session starts with workspace-write.",
    )


@plugin
async def agent(
    ctx: Context, sessions: Sessions, gate: Gate, loop: Live[Loop], config: Config
) -> AsyncIterator[Agents]:
    """The registry of live agents."""
    agents = Agents(ctx, sessions, gate, config.permission)

    @ctx.on(plugins_closing)
    async def stop_turns() -> None:
        await asyncio.gather(*(it.shut_down() for it in agents.live.values()))

    yield agents
    await agents.close()
