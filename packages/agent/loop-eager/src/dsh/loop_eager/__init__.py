"""A loop that overlaps reading with streaming.

Only a reply's leading read-only calls start early. If the stream then fails, their results are
dropped, which is harmless: they changed nothing.
"""

from dsh.agent import Agent, Loop, begin_step, end_step
from dsh.core import plugin
from dsh.request import Requests
from dsh.tools import Tools


@plugin
def loop_eager(requests: Requests, tools: Tools) -> Loop:
    """Starts read-only calls while the reply is still streaming."""

    class EagerLoop:
        async def step(self, agent: Agent) -> None:
            if await begin_step(agent):
                async with tools.pool(agent) as pool:
                    reply = await requests.ask(agent, on_call=pool.offer)
                    await pool.run(reply.calls)
                await end_step(agent)

    return EagerLoop()
