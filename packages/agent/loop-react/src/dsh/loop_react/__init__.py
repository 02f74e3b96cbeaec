"""The default loop. It holds order and nothing else: policy listens, and state is in the log."""

from dsh.agent import Agent, Loop, begin_step, end_step
from dsh.core import plugin
from dsh.request import Requests
from dsh.tools import Tools


@plugin
def loop_react(requests: Requests, tools: Tools) -> Loop:
    """Asks the model, then runs the calls of its reply."""

    class ReactLoop:
        async def step(self, agent: Agent) -> None:
            if await begin_step(agent):
                reply = await requests.ask(agent)
                async with tools.pool(agent) as pool:
                    await pool.run(reply.calls)
                await end_step(agent)

    return ReactLoop()
