"""The model of sessions that have not chosen one, and the ways to choose."""

from typing import NamedTuple, get_args

import attrs
from msgspec.structs import replace

from dsh.agent import Agent, agent_created
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, flag, plugin
from dsh.history import ModelSelected
from dsh.llm import DefaultModel, Effort, ModelChoice, Models

_EFFORTS: tuple[Effort, ...] = get_args(Effort)


@attrs.frozen
class Config:
    provider: str = "deepseek"
    model: str = "deepseek-flash"
    effort: Effort | None = None
    max_tokens: int | None = None
    use: str | None = flag(
        "--model", default=None, metavar="PROVIDER/MODEL", help="The model for this session."
    )
    use_effort: Effort | None = flag(
        "--effort", default=None, choices=_EFFORTS, help="How hard the model thinks."
    )


class _Default(NamedTuple):
    choice: ModelChoice


@plugin
def default_model(
    ctx: Context, models: Models, commands: Commands | None, config: Config
) -> DefaultModel:
    """The default model, `--model`, `--effort` and `/model`."""

    def select(agent: Agent, name: str | None, effort: Effort | None) -> ModelChoice:
        choice = models.choose(agent.ctx, name, agent.model) if name else agent.model
        return replace(choice, effort=effort or choice.effort)

    @ctx.on(agent_created, priority=100)
    async def apply_flags(agent: Agent, resumed: bool) -> None:
        if agent.parent and not agent.session.latest(ModelSelected):
            agent.session.append(ModelSelected(agent.parent.model))
        elif (
            (config.use or config.use_effort) and not agent.parent and (agent.first or not resumed)
        ):
            agent.session.append(ModelSelected(select(agent, config.use, config.use_effort)))

    def known(agent: Agent) -> list[str]:
        providers = models.providers(agent.ctx).items()
        return [f"{name}/{model}" for name, it in providers for model in it.models or [""]]

    async def model(invocation: Invocation) -> str:
        """Show or change the model and its effort."""
        agent, words = invocation.agent, invocation.argument.split()
        efforts: list[Effort] = [effort for effort in _EFFORTS if effort in words]
        names = [word for word in words if word not in _EFFORTS]
        if len(names) > 1 or len(efforts) > 1:
            raise DshError(
                f"write /model PROVIDER/MODEL, an effort ({', '.join(_EFFORTS)}), or both."
            )
        if words:
            choice = select(agent, next(iter(names), None), next(iter(efforts), None))
            models.check(agent.ctx, choice)
            agent.session.append(ModelSelected(choice))
        now = f"Model: `{agent.model}`, effort {agent.model.effort or 'as the provider sets it'}."
        return now if words else f"{now}\n\nKnown: {', '.join(f'`{it}`' for it in known(agent))}"

    if commands:
        commands.register(ctx, usage="[PROVIDER/MODEL] [EFFORT]", complete=known)(model)
    return _Default(ModelChoice(config.provider, config.model, config.effort, config.max_tokens))
