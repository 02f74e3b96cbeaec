"""Keeps a conversation within the model's window. The log keeps all that the model loses."""

import attrs
from msgspec.structs import replace

from dsh.agent import Agent, Input, Stop, agent_pre_step, agent_request, agent_request_error
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, Next, plugin
from dsh.history import RequestHeader, RequestSent
from dsh.llm import ModelChoice, ModelError, Models

from ._meter import measure, weigh

_LEAST_OUTPUT = 256
_PATIENCE = 0.05  # of the window: how much more must come before a failed compaction is retried


@attrs.frozen
class Config:
    threshold: float = 0.8  # the share of the window at which to compact
    keep: float = 0.16  # the share that the newest messages keep, word for word

    def __attrs_post_init__(self) -> None:
        if not 0 < self.keep * 2 < self.threshold < 1:
            raise ValueError("threshold must be below 1, and keep above 0 and below half of it")


def _output_key(agent: Agent) -> str:
    return f"most output in step {agent.progress.steps}"


@plugin
def compaction(ctx: Context, models: Models, commands: Commands | None, config: Config) -> None:
    """Compacts the history at pressure, on overflow and by `/compact`."""
    learned = ctx.keep("windows", dict[tuple[str, str], int])  # as servers named them, by model

    def window_of(agent: Agent, choice: ModelChoice) -> int:
        configured = models.info(agent.ctx, choice).context_window
        return min(configured, learned.get((choice.provider, choice.model), configured))

    async def compact(agent: Agent, trigger: str, focus: str = "") -> bool:
        from ._compact import Compaction, Plan

        plan = Plan(trigger, window_of(agent, agent.model), config.threshold, config.keep, focus)
        return await Compaction(agent, models, plan).run()

    @ctx.on(agent_pre_step, priority=-900)  # before the facts, which it may drop
    async def at_pressure(
        next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        if agent.loop:  # an outside program runs it, and keeps a context of its own
            return await next(messages)
        tokens, window = sum(measure(agent)) + weigh(messages), window_of(agent, agent.model)
        if tokens >= max(window * config.threshold, agent.history.cache.get("compact at", 0)):
            agent.history.cache["compact at"] = tokens + window * _PATIENCE  # an edit clears it
            try:
                await compact(agent, "pressure")
            except DshError as error:
                agent.notify(f"Could not compact: {error}", warning=True)
        return await next(messages)

    @ctx.on(agent_request, priority=-1000)
    async def clamp(
        next: Next[ModelChoice, ModelChoice], choice: ModelChoice, agent: Agent
    ) -> ModelChoice:
        """Some servers count `max_tokens` against the window."""
        known, guessed = measure(agent)
        window = window_of(agent, choice)
        room = window - known - guessed * 5 // 4 - window // 50
        if not known and not agent.progress.usage.prompt_tokens:
            room -= min(window // 4, 8000)  # the prompt and the tools, which are not logged yet
        room = min(room, agent.history.cache.get(_output_key(agent), room))
        if room < (choice.max_tokens or models.info(agent.ctx, choice).max_tokens):
            choice = replace(choice, max_tokens=max(room, _LEAST_OUTPUT))
        return await next(choice)

    @ctx.on(agent_request_error)
    async def on_overflow(agent: Agent, error: ModelError) -> bool | None:
        if error.kind != "overflow":
            return None
        header = agent.session.latest(RequestHeader)
        choice = header.choice if header else agent.model
        if error.window and error.window < window_of(agent, choice):
            learned[choice.provider, choice.model] = error.window
            agent.notify(f"{choice} has a window of {error.window:,} tokens. Keeping within it.")
            if sum(measure(agent)) < error.window * config.threshold:
                return True
        if await compact(agent, "overflow"):
            return True
        # The meter may be a little low, and then it is only the room for the reply that overflows.
        sent, cache = agent.session.latest(RequestSent), agent.history.cache
        asked = (sent and sent.max_tokens) or models.info(agent.ctx, choice).max_tokens
        if asked > _LEAST_OUTPUT and _output_key(agent) not in cache:
            cache[_output_key(agent)] = asked // 4
            return True
        raise DshError(
            f"{error} Compaction cannot free more. Put long input in a file and name that, or "
            "choose a model with a larger window."
        )

    async def command(invocation: Invocation) -> str | None:
        """Replace the conversation so far by a summary."""
        async with invocation.agent.maintenance():
            done = await compact(invocation.agent, "command", invocation.argument)
        return None if done else "There is nothing to compact yet."

    if commands:
        commands.register(ctx, "compact", usage="[WHAT TO KEEP]")(command)
