from dsh.agent import Agent, Loop, begin_step, end_step
from dsh.core import plugin
from dsh.request import Requests
from dsh.tools import Tools


@plugin
def reflect(requests: Requests, tools: Tools) -> Loop:
    """A loop that has the model take stock after every fifth step."""

    class Reflect:
        async def step(self, agent: Agent) -> None:
            if await begin_step(agent):
                reply = await requests.ask(agent)
                async with tools.pool(agent) as pool:
                    await pool.run(reply.calls)
                if reply.calls and agent.progress.step % 5 == 0:
                    agent.inject("Take stock: what do you know, and what is left?")
                await end_step(agent)

    return Reflect()
