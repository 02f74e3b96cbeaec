"""Keeps a change of the tree apart from work that must not see one.

Work takes a hold for each indivisible piece; a change waits until no hold is left.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

from ._services import service


class _Hold:
    def __init__(self, label: str) -> None:
        self.label = label
        self.pauses = 0
        self.released = False


_current: ContextVar[_Hold | None] = ContextVar("hold", default=None)


@service("gate")
class Gate:
    def __init__(self) -> None:
        self._holds: set[_Hold] = set()
        self._awaited: set[_Hold] = set()
        self._open = asyncio.Event()
        self._open.set()
        self._clear = asyncio.Event()
        self._forced = False
        self._changing = False
        self._one_change = asyncio.Lock()

    @property
    def blockers(self) -> list[str]:
        return sorted(hold.label for hold in self._holds)

    @asynccontextmanager
    async def hold(self, label: str) -> AsyncGenerator[None]:
        """Keep changes off. Work started under a hold inherits it, or it would deadlock."""
        await self._admit(_current.get())
        hold = _Hold(label)
        self._holds.add(hold)
        token = _current.set(hold)
        try:
            yield
        finally:
            _current.reset(token)
            hold.released = True
            self._drop(hold)

    @asynccontextmanager
    async def paused(self) -> AsyncGenerator[None]:
        """Let changes through while the caller waits for a person, a timer or other work."""
        hold = _current.get() or _Hold("")
        hold.pauses += 1
        self._drop(hold)
        try:
            try:
                yield
            except Exception:
                await self._admit(None)
                raise
            await self._admit(None)
        finally:  # a cancel cannot wait for a change, but the caller may catch it and go on
            hold.pauses -= 1
            if hold is _current.get() and not hold.pauses and not hold.released:
                self._holds.add(hold)

    def force(self) -> None:
        """Let the waiting change go ahead in spite of the holds."""
        self._forced = True
        self._clear.set()

    @asynccontextmanager
    async def closed(
        self, waiting: Callable[[list[str], bool], object], patience: float = 2.0
    ) -> AsyncGenerator[None]:
        """Wait until nothing holds the gate, and keep it shut for the block.

        Other work is held for `patience` seconds at most; then it goes on until the slow holds
        end. `waiting` hears who blocks the change, and whether patience has run out.
        """
        async with self._one_change:
            self._forced = False
            try:
                self._open.clear()
                if self._holds:
                    waiting(self.blockers, False)
                while self._holds and not self._forced:
                    if not await self._drain(patience):
                        self._open.set()
                        waiting(self.blockers, True)
                        await self._drain(None)
                self._open.clear()
                self._changing = True
                yield
            finally:
                self._changing = False
                self._awaited.clear()
                self._open.set()

    async def _admit(self, inherited: _Hold | None) -> None:
        while not self._open.is_set() and (self._changing or inherited not in self._holds):
            await self._open.wait()

    async def _drain(self, timeout: float | None) -> bool:
        self._awaited = set(self._holds)
        self._clear.clear()
        if self._awaited and not self._forced:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._clear.wait()
        return not self._awaited or self._forced

    def _drop(self, hold: _Hold) -> None:
        self._holds.discard(hold)
        if hold in self._awaited:
            self._awaited.remove(hold)
            if not self._awaited:
                # Shut at once, or the same work would take its next hold first, for ever.
                self._open.clear()
                self._clear.set()
