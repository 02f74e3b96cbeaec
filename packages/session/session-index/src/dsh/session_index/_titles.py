"""Titles from a model, for those who prefer them to the first words of the task."""

from contextlib import suppress

from msgspec.structs import replace

from dsh.agent import Agent, Phase, agent_status
from dsh.core import Context, DshError, plugin
from dsh.history import SideUsage, as_title
from dsh.llm import Models, Request, Text, UserMessage
from dsh.session import Title

_SYSTEM = (
    "The message is the start of a coding session. Do not answer it. "
    "Reply with a title of at most six words, in its language, and nothing else."
)


@plugin(acts=True)
def session_title(ctx: Context, models: Models) -> None:
    """Has the model name each new session, beside its first turn. Nothing waits for that."""

    async def name(agent: Agent, task: str) -> None:
        choice = replace(agent.model, effort="off", max_tokens=64)
        with suppress(DshError):  # the first words stay the title
            request = Request(choice, _SYSTEM, [UserMessage((Text(task[:4000]),))])
            reply = await models.stream(agent.ctx, request)
            price = models.info(agent.ctx, choice).price
            agent.session.append(SideUsage("title", reply.usage, price and price.of(reply.usage)))
            title = as_title(reply.message.text).strip("\"'“”")
            if title and not agent.session.latest(Title):
                agent.session.append(Title(title))

    @ctx.on(agent_status)
    def begin(agent: Agent, phase: Phase) -> None:
        if phase == "running" and not (agent.parent or agent.progress.turn):
            messages = (it.message for it in agent.inbox.pending.values())
            task = next((it.text for it in messages if it.source == "user"), "")
            if task and not agent.session.latest(Title):
                ctx.within(agent.ctx).spawn(name(agent, task))
