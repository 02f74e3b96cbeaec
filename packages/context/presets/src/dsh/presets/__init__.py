"""Contract for work modes: sets of rows that apply to some sessions of a process only."""

import os

import attrs

from dsh.agent import Agent, Agents, Input, Stop, agent_created, agent_pre_step
from dsh.commands import Commands, Invocation
from dsh.core import ConfigError, Context, Host, Next, flag, plugin

from ._presets import STANDARD, Preset, Presets, PresetSelected

__all__ = ["STANDARD", "Preset", "PresetSelected", "Presets", "presets"]


@attrs.frozen
class Config:
    default: str | None = None  # else the one that $DSH_TOOLS_MODE means, else `standard`
    use: str | None = flag(
        "--preset",
        default=None,
        metavar="NAME",
        help="The work mode: standard, minimal, code, both, creator, or your own.",
    )


def _from_environment() -> str:
    modes = {"native": STANDARD, "code": "code", "ptc": "code", "both": "both"}
    if (mode := os.environ.get("DSH_TOOLS_MODE") or "native") not in modes:
        raise ConfigError(f"DSH_TOOLS_MODE is {mode!r}. Set it to native, code or both.")
    return modes[mode]


@plugin
def presets(
    ctx: Context, host: Host, agents: Agents, commands: Commands | None, config: Config
) -> Presets:
    """Work modes, `--preset` and `/preset`."""
    modes = Presets(ctx, host, agents)

    @ctx.on(agent_created, priority=1000)
    async def enter(agent: Agent, resumed: bool) -> None:
        if agent.parent:
            return modes.record(agent, modes.of(agent))
        # A fork, or a program's `setup`, may have logged one already.
        settled = resumed or agent.session.latest(PresetSelected)
        if not settled or (config.use and (agent.first or not resumed)):
            return await modes.select(agent, config.use or config.default or _from_environment())
        try:
            await modes.select(agent, modes.of(agent))
        except ConfigError as error:
            raise ConfigError(f"{error} To go on in another mode, add --preset NAME.") from None
        return None

    @ctx.on(agent_pre_step, priority=2000)
    async def keep(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        await modes.restore(agent)
        return await next(messages)

    async def preset(invocation: Invocation) -> str:
        """Show the work modes, or change to one."""
        agent = invocation.agent
        if name := invocation.argument.strip():
            await agent.idle()
            await modes.select(agent, name)
            return f"Work mode: `{name}`."
        lines = (f"- `{it.id}`: {it.description}" for it in modes.list())
        return "\n".join([f"Work mode: `{modes.of(agent)}`.", "", *lines])

    if commands:
        register = commands.register(ctx, usage="[NAME]", complete=lambda _: dict(modes.list()))
        register(preset)
    return modes
