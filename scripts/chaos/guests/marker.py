"""A user's plugin, which the campaign saves again and breaks."""

import os
import resource
import signal

from dsh.core import Context, Next, plugin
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
