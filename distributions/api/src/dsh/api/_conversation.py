"""One session, and the results of the tasks that it is given."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from dsh.agent import Agent, settle
from dsh.core import Context, DshError
from dsh.history import Reason
from dsh.llm import Content, Delta, Usage
from dsh.session import Record
from dsh.subagents import Spent, stop_family

from ._tools import TypedAnswer

T = TypeVar("T")
Event = Delta | Record
"""Streamed text, or a record of the session's log, such as ToolCalled or ToolReturned."""
Listener = Callable[[Event], object]


@dataclass(frozen=True)
class Result(Generic[T]):
    """Steps, usage and cost are this task's, with its subagents'."""

    output: T
    session_id: str
    steps: int
    usage: Usage
    cost: float | None


class RunFailed(DshError):
    """The turn did not complete. `result.output` is the model's last text; the session resumes."""

    def __init__(self, reason: Reason, result: Result[str]) -> None:
        super().__init__(f"{reason.kind}: {reason.message or 'the turn did not finish.'}")
        self.reason = reason
        self.result = result


class AsyncConversation:
    """Get one from `AsyncDsh.session`. Tasks that are given at once run one after the other."""

    def __init__(self, ctx: Context, agent: Agent, listeners: dict[str, Listener]) -> None:
        self.id = agent.id
        self.agent = agent  # for what this class lacks: `steer`, the log, services by `agent.ctx`
        self._ctx = ctx
        self._listeners = listeners
        self._one_task = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self, task: Content, output: type[T] = str, on_event: Listener | None = None
    ) -> Result[T]:
        """Do a task, and wait for its subagents too. Raises RunFailed. A cancel stops it all."""
        if not (task.strip() if isinstance(task, str) else task):
            raise DshError("the task is empty. Say what the agent should do.")
        async with self._one_task:
            if self.agent.ctx.closed:
                raise DshError(f"session {self.id} is closed. Open it with session(resume=ID).")
            own = self._ctx.within(self.agent.ctx)
            faults: list[Exception] = []

            def hear(event: Event) -> None:
                try:
                    if on_event and not faults:
                        on_event(event)
                except Exception as error:
                    faults.append(error)
                    self.agent.cancel()

            try:
                if on_event:
                    self._listeners[self.id] = hear
                typed = None if output is str else TypedAnswer(own, self.agent, output)
                return await self._run(task, typed)
            finally:
                await self._stop()
                self._listeners.pop(self.id, None)
                await own.close()
                if faults:
                    raise faults[0]

    async def stream(
        self, task: Content, output: type[T] = str
    ) -> AsyncGenerator[Event | Result[T]]:
        """The task's events as they happen, then its Result. Closing this stops the task."""
        events = asyncio.Queue[Event | None]()
        running = asyncio.create_task(self.run(task, output, events.put_nowait))
        running.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            yield running.result()
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    async def close(self) -> None:
        await self.agent.close()

    async def _run(self, task: Content, typed: TypedAnswer | None) -> Result[Any]:
        agent = self.agent
        start = len(agent.session)
        agent.followup(task)
        reason, answer = await settle(agent)
        await self._stop()
        if agent.ctx.closed:
            raise DshError(f"session {self.id} was closed during the task.")
        spent = Spent.since(agent.session, start)
        if reason.kind == "completed":
            if typed.given if typed else answer.strip():
                return Result(typed.given[-1] if typed else answer, self.id, *spent)
            reason = Reason("error", "the turn ended with no answer.")
        raise RunFailed(reason, Result(answer, self.id, *spent))

    async def _stop(self) -> None:
        if not self.agent.ctx.closed:
            await stop_family(self.agent)
            self.agent.withdraw()
