"""A loop with three roles: the agent plans, forks of it work in parallel, and it reviews them.

Workers are ordinary subagents and report through the inbox, so another loop can take over at any
step. A task that is too small to split is simply done.
"""

import asyncio

import msgspec

from dsh.agent import Agent, Loop, Queued, agent_turn_stopping, begin_step, end_step
from dsh.core import Context, Gate, plugin
from dsh.llm import Text, UserMessage
from dsh.request import Requests
from dsh.session import Event, Record, Session, session_event
from dsh.subagents import Subagents, Task, Worktrees, children_of
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, Tools

_SOURCE = "team"
_PLANNER = (
    "You plan for a team. Read enough to divide the task into parts that do not depend on each "
    "other, then call split_task. Do a task yourself only if it has no such parts."
)
_WORKER = "You are now a worker, not the planner. Do this part only, and check it:\n"
_REVIEWER = (
    "As the reviewer, check each worker's report against its part. Bring in good changes with "
    "subagent_merge, if they are on a branch, and send back bad ones with send_message. Resolve "
    "conflicts, test the whole, then answer."
)


class Part(msgspec.Struct):
    description: str
    prompt: str


class TeamLoop:
    def __init__(self, requests: Requests, tools: Tools, subagents: Subagents, gate: Gate) -> None:
        self._requests = requests
        self._tools = tools
        self._subagents = subagents
        self._gate = gate
        self._waiting: dict[str, asyncio.Event] = {}

    async def step(self, agent: Agent) -> None:
        due = agent.inbox.batch(new_turn=not agent.progress.in_turn)
        spoken_to = any(message.source == "user" for message in due)
        if self._subagents.running(agent) and not spoken_to and await self._await_workers(agent):
            return
        if await begin_step(agent):
            reply = await self._requests.ask(agent)
            async with self._tools.pool(agent) as pool:
                await pool.run(reply.calls)
            await end_step(agent)

    async def _await_workers(self, agent: Agent) -> bool:
        """Until one ends or the user speaks. It counts as a step if anything was logged."""
        logged = len(agent.session)
        changed = self._waiting[agent.id] = asyncio.Event()
        for run in self._subagents.running(agent).values():
            run.job.task.add_done_callback(lambda _: changed.set())
        try:
            async with self._gate.paused():
                await changed.wait()
        finally:
            del self._waiting[agent.id]
        return len(agent.session) > logged

    def hear_user(self, session: Session, event: Event[Record]) -> None:
        said = isinstance(record := event.data, Queued) and record.message.source == "user"
        if said and (changed := self._waiting.get(session.id)):
            changed.set()


@plugin
def loop_team(
    ctx: Context,
    requests: Requests,
    tools: Tools,
    prompt: SystemPrompt,
    subagents: Subagents,
    gate: Gate,
) -> Loop:
    """A planner splits the task, workers run in parallel, and a reviewer merges."""
    loop = TeamLoop(requests, tools, subagents, gate)
    ctx.on(session_event)(loop.hear_user)
    prompt.fact(ctx, "team", lambda agent: None if agent.parent else _PLANNER)

    @tools.register(ctx, timeout=None, title=lambda it: f"{len(it['parts'])} parts")
    async def split_task(call: ToolCall, parts: list[Part]) -> str:
        """Give each part to a worker. They know this conversation, and work in parallel."""
        if not parts or not all(part.prompt.strip() for part in parts):
            raise ToolError("give at least one part, each with a prompt.")
        agent, worktrees = call.agent, call.agent.ctx.get(Worktrees)
        apart = worktrees is not None and await worktrees.usable(agent)
        for part in parts:
            task = Task(_WORKER + part.prompt, part.description, "fork", apart, call.id)
            await subagents.start(agent, task)
        agent.inject(_REVIEWER, source=_SOURCE)
        return (
            f"{len(parts)} workers started, {'each in a worktree' if apart else 'in your folder'}."
        )

    @ctx.on(agent_turn_stopping)
    async def mind_branches(agent: Agent) -> UserMessage | None:
        if not (ids := [key for key, it in children_of(agent.session).items() if it.branch]):
            return None
        text = f"Not merged: {', '.join(ids)}. Merge them, or tell the user why not."
        told = agent.history.context.get(_SOURCE)
        return None if told and told.text == text else UserMessage((Text(text),), _SOURCE)

    return loop
