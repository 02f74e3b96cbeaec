"""The ways to set and change a goal: tools for the model, flags and a command for the user."""

from typing import Literal

import attrs

from dsh.agent import Agent, Stop, agent_created, agent_turn_stopping
from dsh.commands import Commands, Invocation
from dsh.core import ConfigError, Context, DshError, flag, plugin
from dsh.course import MAX_GOAL_ROUNDS, Goal, GoalChanged, goal_of
from dsh.llm import UserMessage
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, Tools

from ._keeper import SOURCE, can_mark, change, describe, failed_check, on_stopping, start

_USAGE = "[OBJECTIVE | check COMMAND | rounds N | pause | resume | clear]"
_HOW = (
    "You are sent back to work until you mark it complete with update_goal, or blocked if only "
    "the user can help."
)


@attrs.frozen
class Config:
    objective: str | None = flag(
        "--goal", default=None, metavar="TEXT", help="Keep working until this is achieved."
    )
    check: str = flag(
        "--goal-check", default="", metavar="COMMAND", help="It must pass to complete the goal."
    )
    max_rounds: int = flag(
        "--goal-rounds",
        default=MAX_GOAL_ROUNDS,
        type=int,
        metavar="N",
        help=f"How often the model is sent back to the goal ({MAX_GOAL_ROUNDS}).",
    )
    check_timeout: float = 600.0


@plugin
def goal(
    ctx: Context, tools: Tools, prompt: SystemPrompt, commands: Commands | None, config: Config
) -> None:
    """Goals: the goal tools, `--goal` and `/goal`."""
    _offer_tools(ctx, tools, config)
    prompt.fact(ctx, "goal", _tell)

    @ctx.on(agent_turn_stopping, priority=-100)
    async def drive(agent: Agent) -> UserMessage | Stop | None:
        return await on_stopping(agent, config.check_timeout)

    @ctx.on(agent_created)
    async def apply_flags(agent: Agent) -> None:
        if config.objective is not None and agent.first:
            start(agent, config.objective, config.max_rounds, config.check, by_user=True)
        elif config.check and agent.first:
            raise ConfigError('a check needs a goal. Add --goal "OBJECTIVE".')

    async def command(invocation: Invocation) -> str:
        """Set a goal that the agent keeps working on; or show or change it."""
        _obey(invocation.agent, invocation.argument.strip(), config.max_rounds)
        return _status(invocation.agent)

    if commands:
        words = ("check", "rounds", "pause", "resume", "clear")
        commands.register(ctx, "goal", usage=_USAGE, complete=lambda _: words)(command)


def _tell(agent: Agent) -> str | None:
    if (changed := agent.session.latest(GoalChanged)) is None:
        return None
    if agent.parent or (goal := changed.goal) is None:  # a fork's log starts with its parent's
        return "You have no goal to mark."
    marking = goal.status == "active" and can_mark(agent)
    return f"{describe(goal)}\n{_HOW}" if marking else describe(goal)


def _status(agent: Agent) -> str:
    goal = None if agent.parent else goal_of(agent.session)
    if goal is None:
        return "There is no goal."
    return f"{describe(goal)}\nRounds used: {goal.rounds} of {goal.max_rounds}."


def _obey(agent: Agent, text: str, max_rounds: int) -> None:
    word, _, rest = text.partition(" ")
    goal = goal_of(agent.session)
    sets_rounds = word == "rounds" and rest.strip().isdecimal()
    if goal is None and (sets_rounds or text in ("pause", "resume", "clear", "check", "rounds")):
        raise DshError("there is no goal. Set one with /goal OBJECTIVE.")
    if goal and text == "clear":
        agent.session.append(GoalChanged(None))
    elif goal and text == "pause":
        change(agent, goal, status="paused", by_user=True)
    elif goal and text == "resume":
        change(agent, goal, status="active", reason="", rounds=0)
        agent.steer("Go on with the goal.", source=SOURCE)
    elif goal and goal.status != "complete" and word == "check":
        change(agent, goal, check=rest.strip(), by_user=True)
    elif goal and word == "rounds":
        if not rest.strip().isdecimal() or not int(rest):
            raise DshError("write /goal rounds N, with N from 1.")
        change(agent, goal, max_rounds=int(rest))
    elif text:
        start(agent, text, max_rounds, "", by_user=True)
        agent.steer(text)


def _offer_tools(ctx: Context, tools: Tools, config: Config) -> None:
    def own_goal(call: ToolCall) -> Goal | None:
        if call.agent.parent:
            raise ToolError("only the main agent has a goal. Finish your task, and answer.")
        return goal_of(call.agent.session)

    def rounds(asked: int | None) -> int:
        return min(max(asked or config.max_rounds, 1), config.max_rounds)

    @tools.register(ctx)
    async def create_goal(
        call: ToolCall, objective: str, max_goal_rounds: int | None = None
    ) -> str:
        """For long work: you are sent back until the goal is complete."""
        goal = own_goal(call)
        # Else the model could block the user's goal, and put one without its check in its place.
        if goal and goal.status != "complete" and (goal.by_user or goal.status != "blocked"):
            raise ToolError(f"there is a goal already. {describe(goal)}")
        return describe(start(call.agent, objective, rounds(max_goal_rounds), "", by_user=False))

    @tools.register(ctx, read_only=True)
    async def get_goal(call: ToolCall) -> str:
        """Show the goal."""
        return _status(call.agent)

    @tools.register(ctx, timeout=None, title=lambda given: given["action"])
    async def update_goal(
        call: ToolCall,
        *,
        goal_id: str = "",
        revision: int | None = None,
        action: Literal["edit", "pause", "resume", "complete", "blocked"],
        objective: str = "",
        max_goal_rounds: int | None = None,
        blocked_reason: str = "",
    ) -> str:
        """Change the goal. Complete it only once verified."""
        if (goal := own_goal(call)) is None:
            raise ToolError("there is no goal. create_goal makes one.")
        if goal_id not in ("", goal.id) or revision not in (None, goal.revision):
            raise ToolError(f"the goal has changed since you saw it. {describe(goal)}")
        if goal.by_user and action in ("edit", "pause", "resume"):
            raise ToolError(f"the user set this goal, so only they can {action} it, with /goal.")
        if action == "blocked" and not blocked_reason.strip():
            raise ToolError("say what the user must do, in blocked_reason.")
        if action == "complete":
            if failure := await failed_check(call.agent, goal, config.check_timeout):
                raise ToolError(f"the goal is not complete. {failure}")
            if goal != goal_of(call.agent.session):
                raise ToolError(f"the user has changed the goal. {_status(call.agent)}")
        fields = {
            "edit": {
                "objective": objective.strip() or goal.objective,
                "max_rounds": rounds(max_goal_rounds or goal.max_rounds),
            },
            "pause": {"status": "paused"},
            "resume": {"status": "active", "reason": ""},
            "complete": {"status": "complete", "reason": ""},
            "blocked": {"status": "blocked", "reason": blocked_reason.strip()},
        }
        return describe(change(call.agent, goal, **fields[action]))
