"""One rate limit for a whole batch: a refusal pauses every task, and fewer go at once after it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from dsh.agent import Agent, agent_request_error
from dsh.core import Context, Next
from dsh.llm import ModelError, Reply, Request, llm_stream

MOST_ATTEMPTS = 20  # of one request, which may be too large ever to be let through
_LONGEST_WAIT = 60.0  # a server's Retry-After is obeyed, however long


class _Lane:
    """The requests to one provider. Its window halves at a refusal, and grows with each reply."""

    def __init__(self) -> None:
        self.resume_at = 0.0  # seconds since 1970, so that other machines can be told
        self.window = float("inf")
        self.in_flight = 0
        self.refusals = 0  # rounds of them, with no reply in between
        self.round = 0
        self.freed = asyncio.Event()

    async def enter(self) -> None:
        while True:
            if (left := self.resume_at - time.time()) > 0:
                await asyncio.sleep(left)
            elif self.in_flight + 1 > self.window:
                self.freed.clear()
                await self.freed.wait()
            else:
                self.in_flight += 1
                return


class Throttle:
    def __init__(self, notify: Callable[[str], object]) -> None:
        self._lanes = defaultdict[str, _Lane](_Lane)
        self._notify = notify

    @property
    def pauses(self) -> dict[str, float]:
        """When each provider that is paused may be asked again, in seconds since 1970."""
        return {
            name: it.resume_at for name, it in self._lanes.items() if it.resume_at > time.time()
        }

    def pause(self, provider: str, until: float) -> None:
        lane = self._lanes[provider]
        lane.resume_at = max(lane.resume_at, until)

    def govern(self, ctx: Context) -> None:
        ctx.on(llm_stream, priority=-1000)(self._send)

        @ctx.on(agent_request_error)
        async def try_again(agent: Agent, error: ModelError, attempt: int) -> bool | None:
            return True if error.kind == "rate-limit" and attempt < MOST_ATTEMPTS else None

    async def _send(self, next: Next[Request, Reply], request: Request) -> Reply:
        lane = self._lanes[provider := request.choice.provider]
        await lane.enter()
        began_in = lane.round
        try:
            reply = await next(request)
        except ModelError as error:
            if error.kind == "rate-limit":
                if began_in == lane.round:  # those that were in flight together count as one
                    self._slow_down(provider, lane, error.retry_after)
                self.pause(provider, time.time() + (error.retry_after or 0))
            raise
        else:
            lane.refusals = 0
            lane.window += 1 / lane.window**0.5
            return reply
        finally:
            lane.in_flight -= 1
            lane.freed.set()

    def _slow_down(self, provider: str, lane: _Lane, retry_after: float | None) -> None:
        wait = min(2.0**lane.refusals, _LONGEST_WAIT) if retry_after is None else retry_after
        lane.round += 1
        lane.refusals = min(lane.refusals + 1, 10)
        lane.window = max(1, min(lane.window, lane.in_flight) / 2)
        self.pause(provider, time.time() + wait)
        self._notify(
            f"{provider} limits the rate, so all tasks wait {wait:.3g} s. Then "
            f"{int(lane.window)} at a time go on, and more as it answers."
        )
