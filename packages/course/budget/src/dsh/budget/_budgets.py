"""The accounts. What an agent spends is charged to its own, and to those of all above it."""

import asyncio
from collections.abc import Iterator

from dsh.agent import Agent, Agents
from dsh.core import ConfigError, Context, service
from dsh.history import AssistantSaid, DecidedOutside, Reason, RequestSent, SideUsage
from dsh.llm import Models, Usage
from dsh.session import Event, Record, Session

from ._limits import Account, Limits


@service("budgets")
class Budgets:
    """Limits last as long as the agent is live: a resumed session starts with none."""

    def __init__(self, ctx: Context, agents: Agents) -> None:
        self._ctx = ctx
        self._agents = agents
        self._accounts = ctx.keep("accounts", dict[str, Account])
        self._clocks: dict[str, asyncio.Task[None]] = {}
        for agent_id in self._accounts:
            self._start_clock(agent_id)

    def set(self, agent: Agent, limits: Limits) -> None:
        """Limit the agent and its subagents together, counting from now. `Limits()` lifts that.

        A limit that is reached ends the turn as `blocked`. Raises ConfigError for a limit on
        cost if the agent's model has no price.
        """
        if limits.max_cost is not None and (problem := _unpriced(agent)):
            raise ConfigError(problem)
        self._accounts.pop(agent.id, None)
        if clock := self._clocks.pop(agent.id, None):
            clock.cancel()
        if limits != Limits():
            self._accounts[agent.id] = Account(limits)
            self._start_clock(agent.id)

    def account(self, agent: Agent) -> Account | None:
        """The limits that were set for this very agent, and what has been spent against them."""
        return self._accounts.get(agent.id)

    def over(self, agent: Agent | None) -> Iterator[Account]:
        """Every account that the agent draws on."""
        while agent and self._accounts:
            if account := self._accounts.get(agent.id):
                yield account
            agent = agent.parent

    def refusal(self, agent: Agent) -> str | None:
        """Why the agent may take no further step, if it may not."""
        for account in self.over(agent):
            if why := account.exhausted or (_unpriced(agent) if account.limits.max_cost else None):
                return why
        return None

    def charge(self, session: Session, event: Event[Record]) -> None:
        if self._accounts and isinstance(record := event.data, AssistantSaid | SideUsage):
            agent = self._agents.live.get(session.id)
            for account in self.over(agent):
                tokens, cost = _spent(agent, record) if agent else (0, 0)
                account.tokens += tokens
                account.cost += cost

    def _start_clock(self, agent_id: str) -> None:
        async def run_out(account: Account) -> None:
            while (left := account.seconds_left or 0) > 0:
                await asyncio.sleep(left)
            for agent in list(self._agents.live.values()):
                if account in self.over(agent):
                    agent.cancel(Reason("blocked", account.exhausted or ""))
                    if agent.progress.in_turn:
                        agent.session.append(DecidedOutside("budget"))

        if self._accounts[agent_id].limits.max_time:
            self._clocks[agent_id] = self._ctx.spawn(run_out(self._accounts[agent_id]))


def _spent(agent: Agent, record: AssistantSaid | SideUsage) -> tuple[int, float]:
    """A server that reports no usage must not make a limit void, so then it is estimated."""
    sent = agent.session.latest(RequestSent)
    if record.usage.total_tokens or sent is None or isinstance(record, SideUsage):
        return record.usage.total_tokens, record.cost or 0
    usage = Usage(input_tokens=sent.size // 4)
    price = agent.ctx.require(Models).info(agent.ctx, agent.model).price
    return usage.total_tokens, price.of(usage) if price else 0


def _unpriced(agent: Agent) -> str | None:
    if agent.ctx.require(Models).info(agent.ctx, agent.model).price:
        return None
    return (
        f"max-cost cannot be kept, as {agent.model} has no known price. Give the model an "
        "input_price and an output_price in its provider's row, or use max-tokens."
    )
