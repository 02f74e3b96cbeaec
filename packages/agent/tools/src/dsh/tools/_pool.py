"""Runs one reply's calls.

Parallel-safe calls share a rolling pool, and any other call is a barrier. Results are logged in
call order, one for each call that began, also when the turn is cancelled.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

from dsh.agent import Agent
from dsh.core import explain
from dsh.history import NOT_STARTED, ToolCalled, ToolReturned, ToolStartedEarly
from dsh.llm import Call, ToolMessage

from ._pipeline import cut_short
from ._types import ToolCall, ToolResult


class _Slot:
    def __init__(self, call: Call, prepared: ToolCall | ToolResult) -> None:
        self.call = call
        self.ready = prepared if isinstance(prepared, ToolCall) else None
        self.result = prepared if isinstance(prepared, ToolResult) else None
        self.read_only = self.ready is None or self.ready.tool.read_only
        self.parallel = self.ready is None or self.ready.tool.parallel
        self.task: asyncio.Task[None] | None = None
        self.began = False


class Pool:
    def __init__(
        self,
        agent: Agent,
        prepare: Callable[[Call], ToolCall],
        execute: Callable[[ToolCall], Awaitable[ToolResult]],
        size: int,
    ) -> None:
        self._agent = agent
        self._prepare = prepare
        self._execute = execute
        self._room = asyncio.Semaphore(size)
        self._early: dict[tuple[str, str, str], _Slot] = {}
        self._may_start_early = True
        self._slots: deque[_Slot] = deque()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running)
        while self._slots:
            self._commit()

    def offer(self, call: Call) -> None:
        """Start a call of a reply that is still streaming, if nothing can come of that."""
        slot = self._slot(call)
        self._may_start_early &= slot.read_only
        key = (call.id, call.name, call.arguments)
        if self._may_start_early and slot.ready and key not in self._early:
            self._agent.session.append(ToolStartedEarly(*key))
            self._early[key] = slot
            self._spawn(slot, announce=False)

    async def run(self, calls: Sequence[Call]) -> None:
        for call in calls:
            if slot := self._early.pop((call.id, call.name, call.arguments), None):
                self._slots.append(slot)
                self._announce(slot)
                continue
            slot = self._slot(call)
            if not slot.read_only:
                self._early.clear()  # what was read before this call may be stale after it
            if slot.parallel and len(calls) > 1:
                self._slots.append(slot)
                self._spawn(slot, announce=True)
            else:
                await self._drain()
                self._slots.append(slot)
                await self._work(slot, announce=True)
                self._commit()
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError  # the tool swallowed it
        await self._drain()

    def _slot(self, call: Call) -> _Slot:
        try:
            return _Slot(call, self._prepare(call))
        except Exception as error:
            return _Slot(call, ToolResult.error(explain(error)))

    def _spawn(self, slot: _Slot, announce: bool) -> None:
        async def in_pool() -> None:
            async with self._room:
                await self._work(slot, announce)

        slot.task = asyncio.create_task(in_pool())
        self._tasks.append(slot.task)

    async def _work(self, slot: _Slot, announce: bool) -> None:
        if announce:
            self._announce(slot)
        slot.began = True
        if slot.ready:
            slot.result = await self._execute(slot.ready)

    def _announce(self, slot: _Slot) -> None:
        call, ready = slot.call, slot.ready
        title = ready.tool.summarize(ready.arguments) if ready else ""
        kind = ready.tool.kind if ready else "other"
        self._agent.session.append(ToolCalled(call.id, call.name, call.arguments, title, kind))

    async def _drain(self) -> None:
        while self._slots:
            if task := self._slots[0].task:
                await task
            self._commit()

    def _commit(self) -> None:
        slot = self._slots.popleft()
        if (result := slot.result) is None:
            why = "This call was interrupted, and may have had part of its effect."
            result = ToolResult.error(
                cut_short(slot.ready, why) if slot.ready and slot.began else NOT_STARTED
            )
        message = ToolMessage(slot.call.id, slot.call.name, result.content, result.is_error)
        self._agent.session.append(ToolReturned(message, result.meta))
