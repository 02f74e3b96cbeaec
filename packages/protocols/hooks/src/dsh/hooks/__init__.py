"""Hooks, in the formats of Claude Code and Codex. With no hook file, only this module is loaded."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import attrs

from dsh.agent import Agent, Input, Stop, agent_compacting, agent_created, agent_pre_step
from dsh.commands import Command, Invocation, commands_listed
from dsh.core import Context, Home, Next, plugin

if TYPE_CHECKING:
    from ._events import Events

IN_WORKSPACE = (
    ".dsh/hooks.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
)


@attrs.frozen
class Config:
    claude_code: tuple[Path, ...] = ()  # more files, such as ~/.claude/settings.json
    codex: tuple[Path, ...] = ()
    workspace: bool = True  # whether to look in a workspace


@plugin(guard=True, acts=True)
def hooks(ctx: Context, home: Home, config: Config) -> None:
    """Runs the hook files of Claude Code and Codex."""
    starting = ctx.keep("starting", WeakKeyDictionary[Agent, str])  # and why, for SessionStart
    names = IN_WORKSPACE if config.workspace else ()
    loaded: list[Events] = []

    def events() -> "Events":
        from ._events import Events
        from ._files import Places

        if not loaded:
            places = Places(home.path / "hooks.json", config.claude_code, config.codex, names)
            loaded.append(Events(ctx, places, starting))
            ctx.keep("used", list[bool])[:] = [True]
        return loaded[0]

    def any_file(agent: Agent) -> bool:
        files = [f"{home.path}/hooks.json", *(f"{agent.root.cwd}/{it}" for it in names)]
        return bool(config.claude_code or config.codex) or any(map(os.path.exists, files))

    if ctx.keep("used", list[bool]):  # a reload must leave no call unguarded
        events()

    @ctx.on(agent_created)
    async def note(agent: Agent, resumed: bool) -> None:
        starting[agent] = "resume" if resumed else "startup"

    looked = WeakKeyDictionary[Agent, int]()

    @ctx.on(agent_pre_step, priority=200)
    async def begin(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        fresh = looked.get(agent) != agent.progress.turn
        looked[agent] = agent.progress.turn
        if not (loaded or (fresh and any_file(agent))):
            return await next(messages)
        admitted = await events().before_step(agent, messages, fresh)
        return admitted if isinstance(admitted, Stop) else await next(admitted)

    @ctx.on(agent_compacting)
    async def compacting(agent: Agent, trigger: str, focus: str) -> None:
        if loaded or any_file(agent):
            await events().before_compaction(agent, trigger, focus)

    async def show(invocation: Invocation) -> str:
        return await events().review(invocation.agent)

    @ctx.on(commands_listed)
    def offer(commands: dict[str, Command]) -> None:
        about = "List the hooks, and ask again about any that you have not approved."
        commands["hooks"] = Command("hooks", about, "", show)
