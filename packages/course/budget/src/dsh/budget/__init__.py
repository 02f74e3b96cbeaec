"""Contract for budgets: limits for one agent and its subagents together."""

from typing import Any

import attrs

from dsh.agent import Agent, Agents, Input, Stop, agent_closing, agent_created, agent_pre_step
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, Next, flag, plugin
from dsh.history import DecidedOutside
from dsh.session import session_event

from ._budgets import Budgets
from ._limits import Account, Limits, parse_seconds

__all__ = ["Account", "Budgets", "Limits", "budget", "parse_seconds"]

_USAGE = "[steps N] [tokens N] [cost X] [time 30m] | off"


@attrs.frozen
class Config:
    max_steps: int | None = flag(
        "--max-steps", default=None, type=int, metavar="N", help="Stop after N model requests."
    )
    max_tokens: int | None = flag(
        "--max-tokens", default=None, type=int, metavar="N", help="Stop after N tokens, in and out."
    )
    max_cost: float | None = flag(
        "--max-cost", default=None, type=float, metavar="USD", help="Stop at that cost."
    )
    max_time: str | None = flag(
        "--max-time", default=None, metavar="TIME", help="Stop after that long: 90s, 30m, 2h."
    )


@plugin
def budget(ctx: Context, agents: Agents, commands: Commands | None, config: Config) -> Budgets:
    """Stops an agent and its subagents at a limit on steps, tokens, cost or time."""
    budgets = Budgets(ctx, agents)
    ctx.on(session_event)(budgets.charge)

    @ctx.on(agent_created, priority=50)
    async def apply_flags(agent: Agent) -> None:
        if not agent.parent and not budgets.account(agent):
            seconds = None if config.max_time is None else parse_seconds(config.max_time)
            budgets.set(
                agent, Limits(config.max_steps, config.max_tokens, config.max_cost, seconds)
            )

    @ctx.on(agent_pre_step, priority=1000)
    async def admit(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        if why := budgets.refusal(agent):
            agent.session.append(DecidedOutside("budget"))
            return Stop(why)
        for account in budgets.over(agent):  # at once, or parallel subagents would overdraw
            account.steps += 1
        return await next(messages)

    @ctx.on(agent_closing)
    async def forget(agent: Agent) -> None:
        budgets.set(agent, Limits())

    async def show_or_set(invocation: Invocation) -> str:
        """Show the budget, or start a new one."""
        if words := invocation.argument.split():
            budgets.set(invocation.agent, Limits() if words == ["off"] else _limits(words))
        return f"Budget: {budgets.account(invocation.agent) or 'none'}."

    if commands:
        commands.register(ctx, "budget", usage=_USAGE)(show_or_set)
    return budgets


def _limits(words: list[str]) -> Limits:
    readers = {"steps": int, "tokens": int, "cost": float, "time": parse_seconds}
    try:
        pairs = zip(words[::2], words[1::2], strict=True)
        values: dict[str, Any] = {f"max_{name}": readers[name](text) for name, text in pairs}
    except (KeyError, ValueError):
        raise DshError(f"write /budget {_USAGE}.") from None
    return Limits(**values)
