"""The sessions by workspace, as the sidebar lists them. All tabs share one reading of the index."""

import asyncio
import time
from contextlib import suppress

from dsh.agent import agent_status
from dsh.core import Context, DshError
from dsh.session import Event, Record, Title, session_deleted, session_event
from dsh.session_index import SessionIndex, Summary
from dsh.web import Web

LISTED = 300
_POLL_SECONDS = 10  # for what other processes write
_SHARE = 0.1  # of the time, at most, goes to the index


class Listing:
    def __init__(self, ctx: Context, web: Web, index: SessionIndex) -> None:
        self.workspaces: dict[str, list[Summary]] = {}
        self.problem = ""
        self.version = 0  # 0 until the first reading
        self.stale = asyncio.Event()
        self._web = web
        self._index = index
        self._read_at = 0.0
        self._visited: set[str] = set()

        @ctx.on(agent_status)
        def moved() -> None:
            self.stale.set()

        @ctx.on(session_event)
        def logged(event: Event[Record]) -> None:
            if isinstance(event.data, Title):
                self.stale.set()

        @ctx.on(session_deleted)
        async def deleted() -> None:
            self.stale.set()

        ctx.spawn(self._follow())

    def want(self, session_id: str | None) -> None:
        """A tab shows the listing, so it should not be old, nor lack the tab's own session."""
        if session_id and session_id not in self._visited:
            self._visited.add(session_id)
            self.stale.set()
        if time.monotonic() - self._read_at > _POLL_SECONDS + 1:
            self.stale.set()

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self.stale.wait()
            self.stale.clear()
            if not self._web.is_watched("listing"):
                self._read_at = 0.0
                continue
            began = self._read_at = time.monotonic()
            await self._read()
            await asyncio.sleep(min((time.monotonic() - began) / _SHARE, 2))

    async def _read(self) -> None:
        workspaces: dict[str, list[Summary]] = {}
        try:
            for it in await self._index.list(limit=LISTED):
                if it.turns or it.title or it.problem:
                    workspaces.setdefault(it.cwd, []).append(it)
            self.workspaces, self.problem = workspaces, ""
        except DshError as error:
            self.problem = str(error)
        self.version += 1
        self._web.changed("listing")
