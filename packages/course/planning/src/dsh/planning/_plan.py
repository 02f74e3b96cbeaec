"""Plan mode: a policy under which nothing is changed until a person approves a plan.

The tools on offer stay the same, so entering or leaving it keeps the provider's cache.
"""

import attrs

from dsh.agent import Agent, agent_created
from dsh.commands import Commands, Invocation
from dsh.core import ConfigError, Context, Next, flag, plugin
from dsh.course import PlanMode, is_planning
from dsh.history import HistoryEdited
from dsh.questions import Option, Question, ask
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, Tools, tools_pre_execute

# They act only on the session, or through calls and subagents that this policy judges in turn.
_HARMLESS = frozenset(
    ("ask_user_question", "exit_plan_mode", "job_output", "report", "run_code", "todo_write")
)
_DELEGATING = ("subagent", "subagent_fork")
_ON = "Plan mode is on: only tools that read will run, and no commands."
_APPROVE = Option("Approve", "Leave plan mode and carry the plan out")
_REVIEW = Question(
    "plan",
    "Go ahead with this plan?",
    "Plan",
    (_APPROVE, Option("Keep planning", "Say what should change")),
)


@attrs.frozen
class Config:
    allow: tuple[str, ...] = ()  # more tools that may run in plan mode
    start: bool = flag(
        "--plan", default=False, is_flag=True, help="Start in plan mode, which changes nothing."
    )


def _harmless(call: ToolCall) -> bool:
    if call.name in _DELEGATING:  # another program would not heed the policy
        own = call.arguments.get("provider") in (None, "", "spawn", "fork")
        return own and not call.arguments.get("worktree")
    return call.tool.read_only or call.name in _HARMLESS


def _tell(agent: Agent) -> str | None:
    session = agent.root.session
    if (mode := session.latest(PlanMode)) is None:
        return None
    if mode.active:
        review = "Study the task, then put a complete plan to the user with exit_plan_mode."
        return _ON if agent.parent else f"{_ON} {review}"
    if mode.approved_plan and not agent.parent and session.follows(HistoryEdited, PlanMode):
        return f"Plan mode is off. The user approved this plan:\n{mode.approved_plan}"
    return "Plan mode is off."


@plugin
def plan_mode(
    ctx: Context, tools: Tools, prompt: SystemPrompt, commands: Commands | None, config: Config
) -> None:
    """Plan mode, `exit_plan_mode`, `--plan` and `/plan`."""
    prompt.fact(ctx, "plan mode", _tell)

    @ctx.on(tools_pre_execute, priority=-50)
    async def only_reading(next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
        if is_planning(call.agent.root.session) and not (
            _harmless(call) or call.name in config.allow
        ):
            raise ToolError(f"{call.name} cannot run in plan mode. Read, and put it in your plan.")
        return await next(call)

    @tools.register(ctx, timeout=None)
    async def exit_plan_mode(call: ToolCall, plan: str) -> str:
        """In plan mode, ask the user to approve your plan (Markdown)."""
        agent = call.agent
        if agent.parent:
            raise ToolError("only the main agent can do that. Give your plan as your answer.")
        if not is_planning(agent.session):
            raise ToolError("plan mode is off. Go on with the work.")
        if not plan.strip():
            raise ToolError("the plan is empty. Write it out.")
        if (answers := await ask(agent, [_REVIEW], plan)) is None:
            return (
                "Nobody is here to approve it, so plan mode stays on. Give the plan as your answer."
            )
        note = f" The user says: {answers[0].text}" if answers[0].text else ""
        if _APPROVE.label not in answers[0].selected:
            return f"Not approved, so plan mode stays on.{note or ' Ask what should change.'}"
        agent.session.append(PlanMode(False, plan))
        return f"Approved. Carry it out.{note}"

    def switch(agent: Agent, active: bool) -> None:
        if active and not tools.usable(agent.ctx, "exit_plan_mode"):
            raise ConfigError("plan mode needs exit_plan_mode. Choose a work mode that has it.")
        if active != is_planning(agent.session):
            agent.session.append(PlanMode(active))

    @ctx.on(agent_created)
    async def apply_flag(agent: Agent, resumed: bool) -> None:
        if config.start and not agent.parent and (agent.first or not resumed):
            switch(agent, True)

    async def plan(invocation: Invocation) -> str:
        """Turn plan mode on or off, or plan a task."""
        agent, task = invocation.agent, invocation.argument.strip()
        active = task != "off" if task else not is_planning(agent.session)
        switch(agent, active)
        if task not in ("", "on", "off"):
            agent.followup(task)
        return (
            "Plan mode is on: nothing is changed until you approve a plan."
            if active
            else ("Plan mode is off.")
        )

    if commands:
        register = commands.register(
            ctx, usage="[on | off | TASK]", complete=lambda _: ("on", "off")
        )
        register(plan)
