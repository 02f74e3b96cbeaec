"""The interactive app: from what the user sends to the agent, and from all state to a frame."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Coroutine
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any, NamedTuple

from dsh.agent import Agent, Agents
from dsh.commands import Commands
from dsh.core import Context, DshError, Host, explain
from dsh.course import PlanMode, is_planning
from dsh.history import RequestFailed
from dsh.http import Http
from dsh.llm import Models, Part, Text
from dsh.screen import ToolSummary, ending, missing_key
from dsh.tools import ToolCall

from . import _calls, _status
from ._asking import Asker
from ._commands import add_commands
from ._config import Config
from ._dialog import Dialog, rule
from ._display import Display, Frame
from ._editor import Draft, Editor
from ._keys import key_bindings
from ._leaving import Farewell
from ._lines import ACCENT, DOT, Line, row, wrap
from ._listeners import listen
from ._menu import usage_of
from ._piped import first_prompt
from ._scrollback import Captured, Scrollback
from ._shell import run_shell, shell_call
from ._transcript import LONG_TURN, Transcript

_COMMAND = re.compile(r"/[\w:-]+(\s|$)")  # and not a path
_SHELL = re.compile(r"!(!?+)(?!\[\S)\s*(.+)", re.DOTALL)  # and not an image in Markdown
_HINTS = (
    "Ask anything · / commands · @ files · ! shell · /keys",
    "enter steers · tab queues a follow-up",
)
_TYPING = 1.0  # seconds that a dialog waits after a key, so that no stray key answers it
_SECOND_PRESS = 2.0


class Kept:
    """Handed to the app's next version, so that a reload loses no line, draft or open question."""

    def __init__(self, host: Host) -> None:
        self.out = Scrollback()
        self.asker = Asker(self.out)
        self.draft = Draft()
        self.transcript: Transcript | None = None
        self.interrupt: Callable[[], object] = lambda: None
        self.farewell = Farewell(host)
        host.tree.ctx.defer(self.farewell, "farewell")


class _Sent(NamedTuple):
    text: str
    later: bool = False  # as a follow-up, if a turn is running
    literal: bool = False  # a message, whatever it starts with


class _Errand(NamedTuple):
    """A slash command or `!command` that is under way."""

    label: str
    since: float
    call: ToolCall | None


class Terminal:
    def __init__(self, ctx: Context, agents: Agents, config: Config) -> None:
        self.kept = ctx.keep("state", lambda: Kept(ctx.require(Host)))
        self.kept.interrupt = self.interrupt
        self.dialog: Dialog | None = None  # the one on screen
        self.reload_note = ""
        self._ctx = ctx
        self._agents = agents
        self._config = config
        self._out = self.kept.out
        self._sent: asyncio.Queue[_Sent] = asyncio.Queue()
        self._errands: dict[asyncio.Task[None], _Errand] = {}
        self._exit_until = 0.0
        self._editor = Editor(ctx, self.kept.draft, lambda: self.display.refresh())
        self.display = Display(self._editor.buffer, self._out, self._prepare, self._compose)
        self.display.app.key_bindings = key_bindings(self, self._editor)
        listen(ctx, self)
        add_commands(ctx, self)

    @property
    def agent(self) -> Agent | None:
        return self.kept.transcript.agent if self.kept.transcript else None

    @property
    def running(self) -> bool:
        return self.agent is not None and self.agent.phase != "idle"

    async def run(self) -> int:
        prompt = "" if self.agent else await first_prompt(self._config)
        if piped := not os.isatty(0):  # it is used up, so keys come from the output's terminal
            with open(os.ttyname(1), "rb") as keyboard:
                os.dup2(keyboard.fileno(), 0)
        self._ctx.spawn(self._converse(prompt, piped))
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
        self._sent.put_nowait(_Sent(self._editor.take().rstrip(), later, literal))

    def toggle_planning(self) -> None:
        commands = self._ctx.get(Commands)
        if self.agent and commands and "plan" in commands.available(self.agent):
            self.agent.session.append(PlanMode(not is_planning(self.agent.session)))

    def interrupt(self) -> None:
        """Stop the user's own commands if any run, and else the turn."""
        if self._errands:
            for task in self._errands:
                task.cancel()
        elif self.agent and self.running:
            self.agent.cancel()
            self.take_back()

    def take_back(self) -> bool:
        """Move what the model has not seen back into the input."""
        messages = self.agent.withdraw() if self.agent else []
        if messages:
            self._editor.put_back("\n".join(it.text for it in messages))
        return bool(messages)

    def control_c(self) -> None:
        if self.dialog:
            self.dialog.close()
            self.interrupt()
        elif self._editor.buffer.text:
            self._editor.take()
        elif time.monotonic() < self._exit_until:
            self.display.close()
        else:
            self.interrupt()
            self._exit_until = time.monotonic() + _SECOND_PRESS

    def unfold(self) -> None:
        if self.kept.transcript:
            self.kept.transcript.unfold()

    def redraw(self) -> None:
        self.display.clear()
        if self.agent and not self.running:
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
        if self.kept.transcript and time.time() - self.kept.transcript.turn_began > LONG_TURN:
            self._ring()

    # The conversation

    async def _converse(self, prompt: str, piped: bool) -> None:
        try:
            await self._open()
        except DshError as error:
            return self.display.close(error)
        self._ctx.spawn(_preload(self._ctx.get(Http)))
        if prompt:
            await self._handle(*_Sent(prompt, literal=piped or prompt.startswith("!")))
        elif self.agent:
            with suppress(DshError):
                await self._has_key(self.agent)
        while True:
            await self._handle(*await self._sent.get())

    async def _open(self) -> None:
        config, agents = self._config, self._agents
        if (old := self.agent) is None:
            await self.switch_to(
                await agents.open(config.workspace, resume=config.resume, latest=config.latest)
            )
        elif agents.live.get(old.id) is old:
            self._editor.work_for(old)
            if self.kept.transcript:
                self.kept.transcript.catch_up()
        else:  # a reload has restarted the registry of agents
            resume = None if old.discarded else old.id
            self._show(await agents.open(old.cwd, resume=resume, latest=False))

    def _show(self, agent: Agent) -> None:
        self.kept.farewell.agent = agent
        self.kept.transcript = Transcript(agent, self._out)
        self._editor.work_for(agent)
        place = re.sub(rf"^{re.escape(os.path.expanduser('~'))}(?=/|$)", "~", agent.cwd)
        self._out.say(("dsh", f"bold {ACCENT}"), DOT, place, DOT, (f"session {agent.id}", "dim"))
        self.kept.transcript.replay()

    async def _handle(self, text: str, later: bool, literal: bool) -> None:
        if not (agent := self.agent):
            return
        try:
            if not literal and _COMMAND.match(text):
                await self._start(text.split()[0], self._command(agent, text))
            elif not literal and (shell := _SHELL.match(text)):
                call = shell_call(agent, shell[2])
                await self._start(shell[2], run_shell(call, tell_model=not shell[1]), call)
            elif await self._has_key(agent):
                self._ctx.require(Models).check(agent.ctx, agent.model)
                send = agent.steer if self.running and not later else agent.followup
                send([Text(text), *self._images(agent, text)])
            else:
                self._editor.put_back(text)
        except DshError as error:
            self._out.notice(str(error), "error")
            self._editor.put_back(text)

    async def _has_key(self, agent: Agent) -> bool:
        if not (name := missing_key(agent.ctx, agent.model)) or await self.kept.asker.set_up(agent):
            return True
        self._out.notice(f"There is no key yet. Use /login, or set {name}.", "warning")
        return False

    def _images(self, agent: Agent, text: str) -> list[Part]:
        from ._images import attach, image_paths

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
        if result := await self._ctx.require(Commands).run(line, agent, self):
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
        self._errands[task] = _Errand(label, time.time(), call)
        task.add_done_callback(lambda _: (self._errands.pop(task), self.display.refresh()))
        self.display.refresh()
        await asyncio.wait([task], timeout=0.3)  # so that quick ones keep their place in line

    # Frames

    def _prepare(self) -> None:
        if self.kept.transcript:
            self.kept.transcript.commit()

    def _compose(self, width: int, height: int) -> Frame:
        self._update_dialog()
        transcript, editor = self.kept.transcript, self._editor
        above = (
            transcript.unfinished(width, _status.spinner(), calls=not self.dialog)
            if transcript
            else []
        )
        if self.dialog:
            frame = self.dialog.frame(width, height - 1, editor.buffer.text)
            return frame._replace(above=[*above, [], *frame.above])
        activity = self._activity(width)
        leaving = time.monotonic() < self._exit_until
        below = _status.status(self.agent, width) if self.agent else []
        if editor.menu:
            below = list(editor.menu.lines(width))
        elif leaving:
            below = [row(("Press ctrl+c again to exit", "yellow"), width=width)]
        hint = _HINTS[self.running]
        if text := editor.buffer.text:
            hint = usage_of(self.agent, text) if self.agent else ""
        border = rule(width, "magenta" if text.startswith("!") else "dim")
        return Frame(
            [*above, [], *activity, border],
            row(("› ", f"bold {ACCENT}")),
            row((hint, "dim"), width=max(width - 4 - len(text), 0)),
            [border, *below],
            moving=bool(activity or leaving or self._errands or self.kept.asker.dialog),
        )

    def _activity(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for it in self._errands.values():
            if it.call:
                summary = ToolSummary("", "!", it.label, "execute", "running")
                lines += _calls.running(
                    summary, it.call.output.tail, time.time() - it.since, _status.spinner(), width
                )
            elif time.time() - it.since > 0.2:
                lines.append(_status.working(it.label, it.since, width))
        if transcript := self.kept.transcript:
            agent = transcript.agent
            if agent.phase == "running":
                lines.append(_status.working(transcript.doing, transcript.turn_began, width))
                lines += _status.todos(transcript.todos, width)
            lines += [*_status.background(agent, width), *_status.queued(agent, width)]
        if self.reload_note:
            lines += wrap((self.reload_note, "yellow"), width=width, first=("↻ ", "yellow"))
        return lines

    def _update_dialog(self) -> None:
        waiting, editor = self.kept.asker.dialog, self._editor
        if waiting is self.dialog:
            return
        typing = (
            not editor.lent and editor.buffer.text and time.monotonic() - editor.typed_at < _TYPING
        )
        # A dialog appears only under all that it is about.
        shown = None if typing or self._out.busy else waiting
        if shown is not self.dialog:
            self.dialog = shown
            editor.lend(shown is not None)
            if shown and self.running:
                self._ring()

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
