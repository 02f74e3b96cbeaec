"""Where a line goes once it is sent: to a command, the shell or the model."""

import asyncio
import re
import time
from collections.abc import Coroutine
from typing import Any, NamedTuple

from dsh.agent import Agent
from dsh.commands import Commands, Screen
from dsh.core import Context, DshError, explain
from dsh.llm import Models, Part, Text
from dsh.screen import missing_key
from dsh.tools import ToolCall

from ._asking import Asker
from ._images import attach, image_paths
from ._scrollback import Scrollback
from ._shell import run_shell, shell_call

_COMMAND = re.compile(r"/[\w:-]+(\s|$)")  # and not a path
_SHELL = re.compile(r"!(!?+)(?!\[\S)\s*(.+)", re.DOTALL)  # and not an image in Markdown


class Sent(NamedTuple):
    text: str
    later: bool = False  # as a follow-up, if a turn is running
    literal: bool = False  # a message, whatever it starts with


class Errand(NamedTuple):
    """A slash command or `!command` that is under way."""

    label: str
    since: float
    call: ToolCall | None


class Sender:
    def __init__(
        self,
        ctx: Context,
        screen: Screen,
        out: Scrollback,
        asker: Asker,
    ) -> None:
        self.errands: dict[asyncio.Task[None], Errand] = {}
        self._ctx = ctx
        self._screen = screen
        self._out = out
        self._asker = asker

    async def send(self, agent: Agent, sent: Sent) -> None:
        """What cannot be sent goes back into the input."""
        text = sent.text
        try:
            if not sent.literal and _COMMAND.match(text):
                await self._start(text.split()[0], self._command(agent, text))
            elif not sent.literal and (shell := _SHELL.match(text)):
                call = shell_call(agent, shell[2])
                await self._start(shell[2], run_shell(call, tell_model=not shell[1]), call)
            elif await self.has_key(agent):
                self._ctx.require(Models).check(agent.ctx, agent.model)
                send = agent.followup if sent.later or agent.phase == "idle" else agent.steer
                send([Text(text), *self._images(agent, text)])
            else:
                self._screen.put_back(text)
        except DshError as error:
            self._out.notice(str(error), "error")
            self._screen.put_back(text)

    async def has_key(self, agent: Agent) -> bool:
        """Asks for one if it is missing."""
        if not (name := missing_key(agent.ctx, agent.model)) or await self._asker.set_up(agent):
            return True
        self._out.notice(f"There is no key yet. Use /login, or set {name}.", "warning")
        return False

    def _images(self, agent: Agent, text: str) -> list[Part]:
        images: list[Part] = []
        for path in image_paths(text, agent.cwd):
            try:
                if not self._ctx.require(Models).info(agent.ctx, agent.model).images:
                    raise DshError(f"{agent.model} takes no images.")
                images.append(attach(agent, path))
            except DshError as error:
                self._out.notice(f"Only the name of {path.name} is sent: {error}", "warning")
        return images

    async def _command(self, agent: Agent, line: str) -> None:
        self._out.say((line.strip()[:2000], "bold"), first=("▌ ", "dim"))
        if result := await self._ctx.require(Commands).run(line, agent, self._screen):
            self._out.markdown(result)

    async def _start(
        self, label: str, work: Coroutine[Any, Any, None], call: ToolCall | None = None
    ) -> None:
        async def errand() -> None:
            try:
                await work
            except (Exception, SystemExit) as error:  # a plugin's command must not end the app
                self._out.notice(explain(error), "error")

        task = self._ctx.spawn(errand())
        self.errands[task] = Errand(label, time.time(), call)
        task.add_done_callback(lambda _: (self.errands.pop(task), self._out.changed()))
        self._out.changed()
        await asyncio.wait([task], timeout=0.3)  # so that quick ones keep their place in line
