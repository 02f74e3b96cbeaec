"""The interactive app: it joins the parts, and does what keys and commands ask for."""

import asyncio
import os
import re
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any

from dsh.agent import Agent, Agents
from dsh.commands import Commands
from dsh.core import Context, DshError, Host
from dsh.course import PlanMode, is_planning
from dsh.history import RequestFailed
from dsh.http import Http
from dsh.screen import ending

from ._commands import add_commands
from ._config import Config
from ._display import Display
from ._editor import Editor
from ._kept import Kept
from ._keys import key_bindings
from ._lines import ACCENT, DOT
from ._listeners import listen
from ._scrollback import Captured
from ._sender import Sender, Sent
from ._transcript import LONG_TURN, Transcript
from ._view import View

_SECOND_PRESS = 2.0  # seconds


class Terminal:
    def __init__(
        self, ctx: Context, agents: Agents, config: Config, prompt: str, *, piped: bool
    ) -> None:
        self.kept = ctx.keep("state", lambda: Kept(ctx.require(Host)))
        self.kept.interrupt = self.interrupt
        self._ctx = ctx
        self._agents = agents
        self._config = config
        # Text from elsewhere never runs as a shell command, and no reload sends it again.
        first = Sent(prompt, literal=piped or prompt.startswith("!"))
        self._first = first if prompt and not self.agent else None
        self._out = self.kept.out
        self._sent: asyncio.Queue[Sent] = asyncio.Queue()
        self._editor = Editor(ctx, self.kept.draft, lambda: self._out.changed())
        self._sender = Sender(ctx, self, self._out, self.kept.asker)
        self.view = View(self.kept, self._editor, self._sender.errands.values(), self._ring)
        self.display = Display(self._editor.buffer, self._out, self.view.prepare, self.view.compose)
        self.display.app.key_bindings = key_bindings(self, self._editor)
        listen(ctx, self)
        add_commands(ctx, self)

    @property
    def agent(self) -> Agent | None:
        return self.kept.agent

    async def run(self) -> int:
        self._ctx.spawn(self._converse())
        captured: Any = Captured(self._out)
        try:
            with redirect_stdout(captured), redirect_stderr(captured):
                await self.display.run()
        finally:
            self._editor.save()
        return 0

    # What keys and commands ask for

    def submit(self, *, later: bool = False) -> None:
        # A folded paste may start with ! unseen.
        literal = not self._editor.buffer.text.startswith(("/", "!"))
        self._sent.put_nowait(Sent(self._editor.take().rstrip(), later, literal))

    def toggle_planning(self) -> None:
        commands = self._ctx.get(Commands)
        if self.agent and commands and "plan" in commands.available(self.agent):
            self.agent.session.append(PlanMode(not is_planning(self.agent.session)))

    def interrupt(self) -> None:
        """Stop the user's own commands if any run, and else the turn."""
        if self._sender.errands:
            for task in self._sender.errands:
                task.cancel()
        elif self.agent and self.kept.running:
            self.agent.cancel()
            self.take_back()

    def take_back(self) -> bool:
        """Move what the model has not seen back into the input."""
        messages = self.agent.withdraw() if self.agent else []
        if messages:
            self._editor.put_back("\n".join(it.text for it in messages))
        return bool(messages)

    def put_back(self, message: str) -> None:
        self._editor.put_back(message)

    def control_c(self) -> None:
        if self.view.dialog:
            self.view.dialog.close()
            self.interrupt()
        elif self._editor.buffer.text and not (self.kept.running or self._sender.errands):
            self._editor.take()
        elif time.monotonic() < self.view.exit_until:
            self.display.close()
        else:
            self.interrupt()
            self.view.exit_until = time.monotonic() + _SECOND_PRESS

    def unfold(self) -> None:
        if self.kept.transcript:
            self.kept.transcript.unfold()

    def redraw(self) -> None:
        self.display.clear()
        if self.agent and not self.kept.running:
            self._show(self.agent)

    async def switch_to(self, agent: Agent) -> None:
        if (old := self.agent) is not agent:
            self._show(agent)
            if old:
                await old.close()

    def on_idle(self, agent: Agent) -> None:
        reason, failed = agent.outcome.reason, agent.session.latest(RequestFailed)
        if reason.kind == "error" and reason != agent.progress.reason:
            self._out.notice(ending(reason), "error")  # it could not be logged
        elif failed and failed.kind == "auth" and failed.message in reason.message:
            self._out.notice("/login sets another key.")
        began = self.kept.transcript.turn_began if self.kept.transcript else time.time()
        if reason.kind != "aborted" and time.time() - began > LONG_TURN:
            self._ring()

    # The conversation

    async def _converse(self) -> None:
        try:
            agent = await self._open()
        except DshError as error:
            return self.display.close(error)
        self._ctx.spawn(_preload(self._ctx.get(Http)))
        if self._first:
            await self._sender.send(agent, self._first)
        else:
            with suppress(DshError):  # it is reported with the first message
                await self._sender.has_key(agent)
        while True:
            sent = await self._sent.get()
            await self._sender.send(self.agent or agent, sent)

    async def _open(self) -> Agent:
        config, agents = self._config, self._agents
        if (old := self.kept.transcript) is None:
            agent = await agents.open(config.workspace, resume=config.resume, latest=config.latest)
        elif agents.live.get(old.agent.id) is old.agent:  # a reload has restarted only the app
            self._editor.work_for(old.agent)
            old.catch_up()
            return old.agent
        else:
            resume = None if old.agent.discarded else old.agent.id
            agent = await agents.open(old.agent.cwd, resume=resume, latest=False)
        self._show(agent)
        return agent

    def _show(self, agent: Agent) -> None:
        self.kept.farewell.agent = agent
        self.kept.transcript = Transcript(agent, self._out)
        self._editor.work_for(agent)
        place = re.sub(rf"^{re.escape(os.path.expanduser('~'))}(?=/|$)", "~", agent.cwd)
        self._out.say(("dsh", f"bold {ACCENT}"), DOT, place, DOT, (f"session {agent.id}", "dim"))
        self.kept.transcript.replay()

    def _ring(self) -> None:
        if self._config.bell:
            self.display.send("\a")


async def _preload(http: Http | None) -> None:
    """Load what the first reply needs while the user types, in a thread so that keys go on."""

    def load() -> None:
        if http:
            http.preload()
        from ._code import Highlighter
        from ._prose import prose

        list(prose("x", 80))
        for language in ("python", "bash"):
            Highlighter(language)

    await asyncio.sleep(0.05)  # the first frame comes first
    await asyncio.to_thread(load)
