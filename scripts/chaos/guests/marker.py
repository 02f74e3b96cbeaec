"""A user's plugin, which the campaign saves again and breaks."""

import asyncio
import os
import resource
import signal
from collections.abc import Callable
from itertools import count

from dsh.core import Context, Next, plugin
from dsh.session import Event, Record, Session, session_event
from dsh.tools import ToolCall, ToolResult, Tools, tools_execute


@plugin
def marker(ctx: Context, tools: Tools) -> None:
    """A tool that leaves a trace of each time it runs."""

    @tools.register(ctx)
    async def mark(token: str) -> str:
        """Leave a mark."""
        record(token)
        return token

    # START


def record(token: str) -> None:
    with open(os.environ["CHAOS_LEDGER"], "a") as ledger:
        ledger.write(f"{token}\n")


def die_at(size: int) -> None:
    """The kernel writes a file up to that size, and then ends the process."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def die_in(ctx: Context, tool: str, size: int) -> None:
    @ctx.on(tools_execute, priority=-1000)
    async def arm(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        if call.tool.name == tool:
            die_at(size)
        return await next(call)


def signal_after(ctx: Context, events: int, number: int) -> None:
    _after(ctx, events, lambda _: os.kill(os.getpid(), number))


def fail_writes_after(ctx: Context, events: int, seconds: float) -> None:
    """As on a disk that is full for a moment: dsh lives to write again."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(session: Session) -> None:
        size = os.path.getsize(session.journal.path or "") + 10
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        asyncio.get_running_loop().call_later(
            seconds, resource.setrlimit, resource.RLIMIT_FSIZE, usual
        )

    _after(ctx, events, limit)


def _after(ctx: Context, events: int, act: Callable[[Session], None]) -> None:
    seen = count(1)

    @ctx.on(session_event)
    def listen(session: Session, event: Event[Record]) -> None:
        if next(seen) == events:
            act(session)
