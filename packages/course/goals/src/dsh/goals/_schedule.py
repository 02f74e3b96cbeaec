"""Prompts that arrive later. They fire while the session is open; a missed one, on reopening."""

import asyncio
import time
from datetime import datetime

from msgspec.structs import replace

from dsh.agent import Agent, Agents, agent_created, agent_unfinished
from dsh.budget import Budgets
from dsh.core import Context, DshError, Host, plugin
from dsh.history import HistoryEdited
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, Tools

from ._timetable import Schedule, ScheduleChanged, Timetable

MAX_SCHEDULES = 20
SHORTEST_INTERVAL = 60
_FARTHEST = 366 * 86_400
_NAP = 1.0  # seconds; the clock on the wall jumps when a machine sleeps, so look at it often


def _schedules(agent: Agent) -> dict[str, Schedule]:
    return {} if agent.parent else agent.session.project(Timetable).schedules


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def _listing(agent: Agent) -> str:
    return "\n".join(
        f"{name}: {_moment(it.due)}{f', every {it.every:g} s' if it.every else ''}: {it.prompt}"
        for name, it in _schedules(agent).items()
    )


def _due(after: float | None, every: float | None, at: str) -> float:
    now = time.time()
    if (after is not None and at) or (after is None and every is None and not at):
        raise ToolError("give one of after_seconds and at, or every_seconds, or that with one.")
    if every is not None and not SHORTEST_INTERVAL <= every <= _FARTHEST:
        raise ToolError(f"every_seconds must be from {SHORTEST_INTERVAL} to a year.")
    try:
        due = datetime.fromisoformat(at).timestamp() if at else now + (after or every or 0)
    except (ValueError, OverflowError):
        raise ToolError(f"write `at` as the time is now: {_moment(now)}.") from None
    if not now < due <= now + _FARTHEST:
        raise ToolError(f"the time must be within the coming year. It is now {_moment(now)}.")
    return due


def _fire(agent: Agent, name: str, schedule: Schedule) -> None:
    source, now = f"schedule:{name}", time.time()
    if not any(it.message.source == source for it in agent.inbox.pending.values()):
        agent.followup(f"Your {name} is due at {_moment(now)}: {schedule.prompt}", source=source)
    following = None
    if every := schedule.every:  # those that were missed make one
        following = replace(schedule, due=now + every - (now - schedule.due) % every)
    agent.session.append(ScheduleChanged(name, following))


async def _keep_time(agent: Agent) -> None:
    while schedules := _schedules(agent):
        name, first = min(schedules.items(), key=lambda item: item[1].due)
        if (wait := first.due - time.time()) > 0:
            await asyncio.sleep(min(wait, _NAP))
            continue
        try:
            _fire(agent, name, first)
        except DshError:  # the log is closed or the disk full, which the agent reports itself
            await asyncio.sleep(_NAP)


@plugin
def schedule(ctx: Context, host: Host, agents: Agents, tools: Tools, prompt: SystemPrompt) -> None:
    """The tools `schedule_create`, `schedule_list` and `schedule_delete`."""
    running: set[str] = set()

    def wind_up(agent: Agent) -> None:
        async def run() -> None:
            try:
                await _keep_time(agent)
            finally:
                running.discard(agent.id)

        if _schedules(agent) and agent.id not in running and not host.inert:
            running.add(agent.id)
            ctx.within(agent.ctx).spawn(run())

    @tools.register(ctx)
    async def schedule_create(
        call: ToolCall,
        prompt: str,
        after_seconds: float | None = None,
        every_seconds: float | None = None,
        at: str = "",
    ) -> str:
        """Be sent a prompt later. `at` is ISO 8601."""
        agent = call.agent
        if agent.parent:
            raise ToolError("only the main agent can schedule. Say in your answer what is needed.")
        if len(_schedules(agent)) >= MAX_SCHEDULES or not prompt.strip():
            raise ToolError(f"give a prompt, and keep to {MAX_SCHEDULES} schedules.")
        due = _due(after_seconds, every_seconds, at.strip())
        name = f"schedule-{len(agent.session.project(Timetable).ids) + 1}"
        agent.session.append(ScheduleChanged(name, Schedule(prompt, due, every_seconds)))
        wind_up(agent)
        return f"Created {name}, due at {_moment(due)}. It fires only while this session is open."

    @tools.register(ctx, read_only=True)
    async def schedule_list(call: ToolCall) -> str:
        """List schedules."""
        return f"{_listing(call.agent) or 'There are none.'}\nIt is now {_moment(time.time())}."

    @tools.register(ctx)
    async def schedule_delete(call: ToolCall, id: str) -> str:
        """Cancel a schedule."""
        if id not in (known := _schedules(call.agent)):
            raise ToolError(f"there is no schedule {id!r}. Yours: {', '.join(known) or 'none'}.")
        call.agent.session.append(ScheduleChanged(id, None))
        return f"Deleted {id}."

    def retell(agent: Agent) -> str | None:
        lost = agent.session.follows(HistoryEdited, ScheduleChanged)
        return _listing(agent) if lost else None

    prompt.fact(ctx, "schedules", retell)

    @ctx.on(agent_created)
    async def resume(agent: Agent) -> None:
        wind_up(agent)

    @ctx.on(agent_unfinished, priority=-100)
    async def wait(agent: Agent) -> bool | None:
        once = [it.due for it in _schedules(agent).values() if it.every is None]
        if not once:
            return None
        budgets = ctx.get(Budgets)
        account = budgets and budgets.account(agent)
        left = account and account.seconds_left
        if left is not None and min(once) - time.time() > left:
            agent.notify(f"The schedule for {_moment(min(once))} is past max-time.", warning=True)
            return None
        agent.notify(f"Waiting until {_moment(min(once))}, for a schedule.")
        logged = len(agent.session)
        while len(agent.session) == logged:
            await asyncio.sleep(0.2)
        return True

    for live in agents.live.values():
        wind_up(live)
