"""Changes to a goal, and what happens when the model stops while one is active."""

import os
from typing import Any

from msgspec.structs import replace

from dsh.agent import Agent, Agents, Stop
from dsh.core import ConfigError, DshError
from dsh.course import Goal, GoalChanged, goal_of, is_planning
from dsh.history import DecidedOutside, TurnStart
from dsh.llm import Text, ToolMessage, UserMessage
from dsh.tools import Tools

from ._timetable import Timetable

SOURCE = "goal"
IDLE_ROUNDS = 10  # in a row, without a tool call
_ENDLESS = "this work mode has no update_goal, so a goal needs a check. Add --goal-check COMMAND."


def can_mark(agent: Agent) -> bool:
    return agent.ctx.require(Tools).usable(agent.ctx, "update_goal")


def start(agent: Agent, objective: str, max_rounds: int, check: str, by_user: bool) -> Goal:
    if not objective.strip():
        raise ConfigError("a goal needs an objective. Say what is to be achieved.")
    if max_rounds < 1:
        raise ConfigError(f"a goal needs at least 1 round, not {max_rounds}.")
    if not check.strip() and not can_mark(agent):
        raise ConfigError(_ENDLESS)
    name = f"goal-{os.urandom(2).hex()}"
    goal = Goal(name, objective.strip(), "active", 1, max_rounds, 0, check.strip(), "", by_user)
    agent.session.append(GoalChanged(goal))
    return goal


def change(agent: Agent, goal: Goal, **fields: Any) -> Goal:
    goal = replace(goal, revision=goal.revision + 1, **fields)
    agent.session.append(GoalChanged(goal))
    return goal


def describe(goal: Goal) -> str:
    status = f"{goal.status} ({goal.reason})" if goal.reason else goal.status
    check = f"\nThis command must pass: {goal.check}" if goal.check else ""
    return f"Goal {goal.id}, revision {goal.revision}, {status}: {goal.objective}{check}"


async def failed_check(agent: Agent, goal: Goal, seconds: float) -> str | None:
    from ._check import failure_of

    return await failure_of(agent, goal.check, seconds) if goal.check else None


async def on_stopping(agent: Agent, check_seconds: float) -> UserMessage | Stop | None:
    if agent.parent or (goal := goal_of(agent.session)) is None:
        return None
    if goal.status == "blocked" and agent.session.follows(GoalChanged, TurnStart):
        return Stop(f"the goal is blocked: {goal.reason}")
    if goal.status != "active" or is_planning(agent.session):
        return None
    if (waits := _will_be_woken(agent)) or goal.check:
        agent.session.append(DecidedOutside("waiting" if waits else "goal check"))
    if waits:
        return None
    if not goal.check and not can_mark(agent):
        return _block(agent, goal, _ENDLESS)
    try:
        failure = await failed_check(agent, goal, check_seconds)
    except DshError as error:
        return _block(agent, goal, f"its check cannot run: {error}")
    if goal != goal_of(agent.session):  # the user changed it during the check
        return await on_stopping(agent, check_seconds)
    if goal.check and not failure:
        change(agent, goal, status="complete")
        agent.notify("The goal is complete: its check passes.")
        return None
    if goal.rounds >= goal.max_rounds:
        return _block(agent, goal, f"it was not reached within its limit of {goal.rounds} rounds.")
    if min(_idle_rounds(agent), goal.rounds) >= IDLE_ROUNDS:
        return _block(agent, goal, f"the model did nothing for {IDLE_ROUNDS} rounds.")
    agent.session.append(GoalChanged(goal := replace(goal, rounds=goal.rounds + 1)))
    agent.notify(f"The goal is still open: round {goal.rounds} of {goal.max_rounds}.")
    waiting = "; to wait for a job, use job_output" if can_mark(agent) else ""
    advice = failure or "If it is reached, verify that, then mark it complete with update_goal."
    text = f"The goal is still open (round {goal.rounds} of {goal.max_rounds}). "
    text += f"Work on{waiting}. {advice}"
    return UserMessage((Text(text),), SOURCE)


def _block(agent: Agent, goal: Goal, reason: str) -> Stop:
    change(agent, goal, status="blocked", reason=reason)
    return Stop(f"the goal is blocked: {reason}")


def _will_be_woken(agent: Agent) -> bool:
    """Then the model has stopped to wait, and rounds would only be wasted."""
    children = (it for it in agent.ctx.require(Agents).live.values() if it.parent is agent)
    return any(it.phase != "idle" for it in children) or agent.session.project(Timetable).awaited


def _idle_rounds(agent: Agent) -> int:
    rounds = 0
    for message in reversed(agent.history.messages):
        if isinstance(message, ToolMessage):
            break
        rounds += isinstance(message, UserMessage) and message.source == SOURCE
    return rounds
