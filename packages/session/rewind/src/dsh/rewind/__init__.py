"""Takes a conversation, its files or both back to the start of an earlier turn.

Nothing is erased: a rewind is one more event in the log, after one more snapshot.
"""

import asyncio
from collections.abc import Collection
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dsh.agent import Agent
from dsh.core import Context, Home, Next, plugin, service
from dsh.session import session_deleted
from dsh.tools import ToolCall, ToolResult, tools_execute

from ._values import Applied, FileChange, Point, Preview, SnapshotTaken, What

if TYPE_CHECKING:
    from ._snapshots import Snapshots

__all__ = ["Applied", "FileChange", "Point", "Preview", "Rewind", "SnapshotTaken", "What", "rewind"]


@service("rewind")
class Rewind:
    """`preview`, show it, then `apply` it. Both raise DshError while a turn is running."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._locks = WeakKeyDictionary[Agent, asyncio.Lock]()

    def points(self, agent: Agent) -> list[Point]:
        """The turns of the conversation as it stands, oldest first."""
        from ._conversation import points

        return points(agent.session)

    async def preview(self, agent: Agent, turn: int, what: What = "both") -> Preview:
        """What going back to before `turn` would do. Changes nothing."""
        from ._plan import make_plan

        return (await make_plan(self._snapshots, agent, turn, what)).preview

    async def preview_undo(self, agent: Agent) -> Preview:
        """What undoing the last rewind would do. An undo is a rewind, so it can be undone."""
        from ._plan import make_plan

        return (await make_plan(self._snapshots, agent, None, "both")).preview

    async def apply(
        self, agent: Agent, preview: Preview, overwrite: Collection[str] = ()
    ) -> Applied:
        """Do what was previewed, or raise DshError if that is out of date.

        Of the conflicts, only those in `overwrite` are touched.
        """
        from ._apply import apply

        return await apply(self._snapshots, agent, preview, overwrite)

    async def before_call(self, next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        # What a subagent changes belongs to the turn of the session that the user sees.
        if not call.tool.read_only and _lacks_snapshot(root := call.agent.root):
            async with self._locks.setdefault(root, asyncio.Lock()):
                if _lacks_snapshot(root):
                    await self._snapshots.take_for_turn(root)
        return await next(call)

    async def forget(self, session_id: str) -> None:
        await self._snapshots.forget(session_id)

    @property
    def _snapshots(self) -> "Snapshots":
        from ._snapshots import Snapshots

        return Snapshots(self._home)


def _lacks_snapshot(agent: Agent) -> bool:
    last = agent.session.latest(SnapshotTaken)
    return last is None or last.turn != agent.progress.turn


@plugin
def rewind(ctx: Context, home: Home) -> Rewind:
    """Saves the workspace before each turn's first change, so that turns can be taken back."""
    service = Rewind(home)
    ctx.on(tools_execute, priority=100)(service.before_call)
    ctx.on(session_deleted)(service.forget)
    return service
