"""An agent: a session, an inbox, and a driver that asks the mounted loop for step after step."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from dsh.core import Context, DshError, Gate, explain
from dsh.history import History, ModelSelected, Progress, Reason, close_step, close_turn
from dsh.llm import Content, DefaultModel, ModelChoice, UserMessage, parts
from dsh.session import Notice, Session
from dsh.workplace import DEFAULT_PERMISSION, PermissionSet, Workplace, narrower

from ._events import Loop, Phase, agent_closing, agent_loop_error, agent_status
from ._inbox import Dropped, Inbox, Queued, Target


class Outcome(NamedTuple):
    reason: Reason
    answer: str

    @property
    def succeeded(self) -> bool:
        return self.reason.kind == "completed" and bool(self.answer.strip())


class Agent:
    """Get one from `Agents`. What is registered within `ctx` applies to this agent alone."""

    def __init__(self, ctx: Context, session: Session, gate: Gate, parent: "Agent | None") -> None:
        self.id = session.id
        self.ctx = ctx
        self.session = session
        session.ctx = ctx
        self.parent = parent
        self.cwd = session.header.cwd
        self.phase: Phase = "idle"
        self.discarded = False  # it closed unused, so its log was deleted
        self.first = False  # the session that the process began with, which its flags are about
        self.loop: Loop | None = None  # its own, in place of the mounted one
        self._gate = gate
        self._driver: asyncio.Task[None] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._woken = False
        self._closing: asyncio.Task[None] | None = None
        self._unlogged: Reason | None = None
        self._cancelled: Reason | None = None

    def __repr__(self) -> str:
        return f"<Agent {self.id} {self.phase}>"

    @property
    def history(self) -> History:
        return self.session.project(History)

    @property
    def progress(self) -> Progress:
        return self.session.project(Progress)

    @property
    def inbox(self) -> Inbox:
        return self.session.project(Inbox)

    @property
    def root(self) -> "Agent":
        return self.parent.root if self.parent else self

    @property
    def model(self) -> ModelChoice:
        selected = self.session.latest(ModelSelected)
        return selected.choice if selected else self.ctx.require(DefaultModel).choice

    @property
    def workplace(self) -> Workplace:
        logged = self.session.latest(PermissionSet)
        permission = logged.preset if logged else DEFAULT_PERMISSION
        if self.parent:
            permission = narrower(permission, self.parent.workplace.permission)
        return Workplace(self.id, self.cwd, permission)

    @property
    def outcome(self) -> Outcome:
        """How the last turn ended."""
        progress = self.progress
        reason = self._unlogged or progress.reason or Reason("aborted", "no turn has ended")
        return Outcome(reason, progress.answer)

    def send(
        self,
        content: Content,
        *,
        source: str = "user",
        target: Target = "next-turn",
        wake: bool = True,
    ) -> str:
        """Log input for the model, and return its id. `wake` starts a turn if none is running."""
        message = UserMessage(parts(content), source, os.urandom(8).hex())
        self.session.append(Queued(message, target, wake))
        if wake:
            self._woken = True
            self._drive()
        return message.id

    def followup(self, content: Content, *, source: str = "user") -> str:
        """Input for a turn of its own, after the current one."""
        return self.send(content, source=source)

    def steer(self, content: Content, *, source: str = "user") -> str:
        """Input for the next step."""
        return self.send(content, source=source, target="next-step")

    def inject(self, content: Content, *, source: str = "context") -> str:
        """Context for the next step, whenever there is one."""
        return self.send(content, source=source, target="next-step", wake=False)

    def withdraw(self) -> list[UserMessage]:
        """Take back the user's input that the model has not seen yet."""
        own = [it.message for it in self.inbox.pending.values() if it.message.source == "user"]
        if own:
            self.session.append(Dropped(tuple(message.id for message in own)))
        return own

    def notify(self, text: str, *, warning: bool = False) -> None:
        """Tell the user something, through the log."""
        self.session.append(Notice(text, "warning" if warning else "info"))

    def cancel(self, reason: Reason | None = None) -> None:
        """End the turn, by default as `aborted`. Queued input stays, and waits for a wake."""
        self._woken = False
        if self._driver and not self._cancelled:
            self._cancelled = reason or Reason("aborted")
            self._driver.cancel()

    async def idle(self) -> Outcome:
        while self.phase != "idle":
            await self._idle.wait()
        return self.outcome

    async def run(self, content: Content) -> Outcome:
        self.followup(content)
        return await self.idle()

    @asynccontextmanager
    async def maintenance(self) -> AsyncGenerator[None]:
        """Have the log to oneself, between turns. Input that arrives meanwhile waits."""
        await self.idle()
        self._enter("maintenance")
        try:
            yield
        finally:
            self._rest()

    async def close(self) -> None:
        await self.ctx.close()

    async def shut_down(self) -> None:
        """The first thing that happens when `ctx` closes."""

        async def wind_down() -> None:
            self.cancel()
            if self._driver:
                await asyncio.wait([self._driver])
            await self.ctx.parallel(agent_closing, self)

        self._closing = self._closing or asyncio.create_task(wind_down())
        await asyncio.shield(self._closing)

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        if phase == "idle":
            self._idle.set()
        else:
            self._idle.clear()
        self.ctx.emit(agent_status, self, phase)

    def _drive(self) -> None:
        if self.phase == "idle" and not self._closing:
            self._unlogged = self._cancelled = None
            self._driver = asyncio.create_task(self._turns(), name=f"agent {self.id}")
            self._driver.add_done_callback(lambda _: self._rest())
            self._enter("running")

    def _rest(self) -> None:
        if self._driver and self._driver.cancelled():  # before its first step
            self._unlogged = self._cancelled or Reason("aborted")
        self._driver = None
        if self._woken and not self._closing and self.inbox.wakes():
            self.phase = "idle"
            self._drive()
        else:
            self._enter("idle")

    async def _turns(self) -> None:
        try:
            while True:
                await self._step()
                if self._cancelled:  # a plugin swallowed the cancel
                    raise asyncio.CancelledError
                if not (progress := self.progress).in_turn:
                    await self.session.sync()
                    if progress.reason != Reason("completed") or not self.inbox.wakes():
                        return
        except asyncio.CancelledError:
            await self._end(self._cancelled or Reason("aborted"))
        except (Exception, SystemExit) as error:
            await self._end(Reason("error", explain(error)))

    async def _step(self) -> None:
        self._woken = False
        logged = len(self.session)
        try:
            async with self._gate.hold(f"a step of session {self.id}"):
                await (self.loop or self.ctx.require(Loop)).step(self)
            if len(self.session) == logged:
                raise DshError("the loop's step logged nothing. Call begin_step and end_step.")
        except Exception as error:
            if not await self.ctx.serial(agent_loop_error, self, error):
                raise
            close_step(self.session)
            self._woken = not self.progress.in_turn

    async def _end(self, reason: Reason) -> None:
        if not self.progress.in_turn and reason.kind == "error":
            self._unlogged = reason
        try:
            close_turn(self.session, reason)
            with suppress(asyncio.CancelledError):
                await self.session.sync()
        except DshError as error:  # the disk is full: the next step or reopening closes the turn
            self._unlogged = Reason("error", str(error))
