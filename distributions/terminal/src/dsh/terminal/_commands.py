"""The slash commands that only a terminal has."""

import base64
from typing import TYPE_CHECKING

from dsh.agent import Agent
from dsh.commands import Command, Invocation, commands_listed
from dsh.core import Context, DshError
from dsh.llm import AssistantMessage

from ._keys import KEYS

if TYPE_CHECKING:
    from ._app import Terminal


def add_commands(ctx: Context, app: "Terminal") -> None:
    """Through the event, so that the app does not restart with the registry."""

    async def exit(_: Invocation) -> None:
        """Leave. The session can be resumed."""
        app.display.close()

    async def restart(_: Invocation) -> None:
        """Start dsh afresh, and resume this session."""
        app.kept.farewell.restart = True
        app.display.close()

    async def keys(_: Invocation) -> str:
        """List the keys."""
        return KEYS

    async def login(invocation: Invocation) -> None:
        """Choose the provider, its key and the default model."""
        await app.kept.asker.set_up(invocation.agent)

    async def copy(invocation: Invocation) -> str:
        """Copy the last reply, as Markdown."""
        messages = reversed(invocation.agent.history.messages)
        replies = (it.text for it in messages if isinstance(it, AssistantMessage))
        if not (text := next(filter(None, replies), "")):
            raise DshError("there is no reply to copy yet.")
        app.display.send(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x07")
        return "Sent to the clipboard, if this terminal allows that (OSC 52)."

    @ctx.on(commands_listed)
    def offer(agent: Agent, commands: dict[str, Command]) -> None:
        for run in (exit, restart, keys, login, copy):
            commands[run.__name__] = Command(run.__name__, run.__doc__ or "", "", run)
