"""Waits, visibly, and tries again when a request fails for a passing reason."""

import asyncio

import attrs

from dsh.agent import Agent, agent_request_error
from dsh.core import Context, Gate, plugin
from dsh.llm import ModelError


@attrs.frozen
class Config:
    retries: int = 5
    first_wait: float = 0.5
    longest_wait: float = 10.0  # a server's Retry-After is obeyed, however long


@plugin
def llm_retry(ctx: Context, gate: Gate, config: Config) -> None:
    """Retries requests that fail for a passing reason, with growing waits."""

    @ctx.on(agent_request_error, priority=-100)
    async def retry(agent: Agent, error: ModelError, attempt: int) -> bool | None:
        import random

        # An address that has never answered is more likely wrong than briefly down.
        doubtful = error.kind == "unreachable" and not agent.progress.usage.total_tokens
        limit = min(config.retries, 1) if doubtful else config.retries
        if not error.transient or attempt > limit:
            return None
        backoff = min(config.first_wait * 2 ** min(attempt - 1, 30), config.longest_wait)
        wait = max(backoff * random.uniform(0.9, 1.1), error.retry_after or 0)
        agent.notify(f"{error} Retry {attempt} of {limit} in {wait:.1f} s.", warning=True)
        async with gate.paused():
            await asyncio.sleep(wait)
        return True
