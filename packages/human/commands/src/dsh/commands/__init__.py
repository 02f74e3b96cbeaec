"""Slash commands. Plugins add them, and every screen offers the same ones."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from dsh.agent import Agent
from dsh.core import Context, DshError, Registry, event, nearest, plugin, service


class Screen(Protocol):
    """What a command may ask of its screen. For a choice, use dsh.questions."""

    async def switch_to(self, agent: Agent) -> None:
        """Show another session from now on."""
        ...

    def put_back(self, message: str) -> None:
        """Put a message in the input, for the user to edit and send."""
        ...


class Invocation(NamedTuple):
    name: str
    argument: str  # the rest of the line
    agent: Agent
    screen: Screen


Handler = Callable[[Invocation], Awaitable[str | None]]
"""Returns Markdown to show, if any. Raises DshError for a mistake."""


class Command(NamedTuple):
    name: str
    description: str
    usage: str
    run: Handler
    complete: Callable[[Agent], Iterable[str]] | None = None  # values for the argument


@event("commands/list", "emit")
def commands_listed(agent: Agent, commands: dict[str, Command]) -> None:
    """Add commands that depend on the session, such as its workspace's skills."""


@service("commands")
class Commands:
    def __init__(self) -> None:
        self._commands = Registry[Command]("command")

    def register(
        self,
        ctx: Context,
        name: str | None = None,
        *,
        usage: str = "",
        complete: Callable[[Agent], Iterable[str]] | None = None,
    ) -> Callable[[Handler], Handler]:
        """Decorate a handler. Its docstring is the description."""

        def add(run: Handler) -> Handler:
            command = Command(name or run.__name__, inspect.getdoc(run) or "", usage, run, complete)
            self._commands.add(ctx, command.name, command)
            return run

        return add

    def available(self, agent: Agent) -> Mapping[str, Command]:
        added: dict[str, Command] = {}
        agent.ctx.emit(commands_listed, agent, added)
        return added | dict(self._commands.view(agent.ctx))

    async def run(self, line: str, agent: Agent, screen: Screen) -> str | None:
        """Run `/name argument`."""
        name, argument, *_ = [*line.strip().removeprefix("/").split(maxsplit=1), "", ""]
        known = self.available(agent)
        if name not in known:
            raise DshError(f"there is no command /{name}.{nearest(name, known) or ' Try /help.'}")
        return await known[name].run(Invocation(name, argument, agent, screen))


@plugin
def commands() -> Commands:
    """The registry of slash commands."""
    return Commands()
