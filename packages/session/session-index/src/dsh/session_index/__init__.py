"""Lists, searches and names sessions.

The index is a cache of the logs. It is brought up to date when it is asked, never during a turn.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from dsh.core import ConfigError, Context, Home, plugin, service
from dsh.history import as_title
from dsh.session import Sessions, Title, session_deleted

from ._values import Filter, Hit, Match, Summary

if TYPE_CHECKING:
    from ._cache import Cache

__all__ = ["Filter", "Hit", "Match", "SessionIndex", "Summary", "session_index"]
T = TypeVar("T")
_ANYWHERE = Filter()


@service("session-index")
class SessionIndex:
    """`cwd` keeps to one workspace. Sessions come newest first."""

    def __init__(self, ctx: Context, home: Home, sessions: Sessions) -> None:
        self._ctx = ctx
        self._home = home
        self._sessions = sessions

    async def list(
        self, cwd: str | None = None, *, limit: int | None = 50, subagents: bool = False
    ) -> Sequence[Summary]:
        return await self._run(lambda cache: cache.summaries(cwd, limit, subagents))

    async def search(
        self,
        query: str,
        cwd: str | None = None,
        *,
        limit: int | None = 20,
        matches: int = 1,
        only: Filter = _ANYWHERE,
    ) -> Sequence[Hit]:
        """The sessions with a message, call, result or title that holds every word of `query`.

        A word matches the start of a word; "words in quotes" match in that order.
        """
        return await self._run(lambda cache: cache.search(query, cwd, limit, matches, only))

    async def rebuild(self) -> int:
        """Index every log afresh. Gives their number."""
        return await self._run(lambda cache: cache.rebuild())

    async def forget(self, session_id: str) -> None:
        await self._run(lambda cache: cache.erase(session_id))

    def rename(self, session_id: str, title: str) -> str:
        """Log a title, and give it as it was stored. Fails if another process has the session."""
        from dsh.agent import Agents

        if not (title := as_title(title)):
            raise ConfigError("the title is empty. Give a few words.")
        if (agents := self._ctx.get(Agents)) and session_id in agents.live:
            return agents.live[session_id].session.append(Title(title)).data.title
        with closing(self._sessions.open(session_id, write=True)) as session:
            return session.append(Title(title)).data.title

    async def _run(self, work: "Callable[[Cache], T]") -> T:
        from ._cache import with_cache

        return await asyncio.to_thread(with_cache, self._home, self._sessions, work)


@plugin
def session_index(ctx: Context, home: Home, sessions: Sessions) -> SessionIndex:
    """Lists and searches sessions, through a cache in `$DSH_HOME/cache`."""
    index = SessionIndex(ctx, home, sessions)
    ctx.on(session_deleted)(index.forget)
    return index
