"""A user's plugin, which the campaign saves again and breaks."""

import os

from dsh.core import Context, plugin
from dsh.tools import Tools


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
