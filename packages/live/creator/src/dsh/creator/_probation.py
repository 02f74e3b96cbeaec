"""A version that raises in its first uses gives way to the last good one, and the model hears why.

A loop or listener that breaks a step is never left in place: the model could not act to mend it.
"""

from dsh.agent import Agent, Input, Stop, agent_created, agent_loop_error, agent_pre_step
from dsh.core import Context, Failure, Next, Tree, blame, explain, plugin_failed
from dsh.llm import ModelError, Text, UserMessage
from dsh.tools import ToolCall, ToolResult, tools_crashed, tools_execute

from ._workshop import Workshop, Workshops

USES = 3
SOURCE = "creator"


async def _act_on_faults(workshop: Workshop) -> list[str]:
    faults, workshop.faults = workshop.faults, {}
    news = [await workshop.give_up(plugin, why) for plugin, why in faults.items()]
    for text in news:
        workshop.agent.notify(text, warning=True)
    return news


def supervise(ctx: Context, workshops: Workshops) -> None:
    tree = ctx.require(Tree)

    @ctx.on(agent_created)
    async def restore(agent: Agent) -> None:
        workshop = workshops.of(agent)
        running = (it.current for it in workshop.creations.plugins.values() if it.running)
        if all(map(workshop.approved, running)):  # otherwise ask at the first step, on a screen
            for text in await workshop.restore():
                agent.inject(text, source=SOURCE)

    @ctx.on(agent_pre_step, priority=1000)
    async def before_step(
        next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        workshop = workshops.of(agent)
        news = [*await _act_on_faults(workshop), *await workshop.restore()]
        return await next([*(UserMessage((Text(it),), SOURCE) for it in news), *messages])

    @ctx.on(tools_execute)
    async def count_use(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        workshop = workshops.of(call.agent)  # first: a reload may stop this plugin during the call
        result = await next(call)
        if not result.is_error and (plugin := workshop.plugin_of(call.tool.owner)):
            workshop.clean_uses[plugin] += 1
        return result

    @ctx.on(tools_crashed)
    def note_crash(call: ToolCall, error: BaseException) -> None:
        workshop = workshops.of(call.agent)
        if (plugin := workshop.plugin_of(blame(error))) and workshop.clean_uses[plugin] < USES:
            workshop.faults[plugin] = explain(error)

    @ctx.on(plugin_failed)
    def note_failure(failure: Failure) -> None:
        for workshop in workshops.open.values():
            if plugin := workshop.plugin_of(failure.row):
                workshop.faults[plugin] = str(failure)

    @ctx.on(agent_loop_error)
    async def recover(agent: Agent, error: Exception) -> bool | None:
        workshop = workshops.of(agent)
        loop = tree.graph.provider("loop", agent.ctx.scope, {})
        row = blame(error) or (loop and loop.id)
        if isinstance(error, ModelError) or not (plugin := workshop.plugin_of(row)):
            return None
        workshop.faults[plugin], before = explain(error), dict(workshop.mounted)
        for text in await _act_on_faults(workshop):
            agent.steer(text, source=SOURCE)
        return workshop.mounted != before or None
