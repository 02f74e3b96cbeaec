"""Tells the session's changes from anyone else's, by when they were made.

The log says when each call ran and the file system when each file changed, so this needs no
snapshot at the end of a turn, and it also sees what the user saved while the model was thinking.
"""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, pairwise

from dsh.agent import Agent
from dsh.approval import ApprovalAsked, ApprovalDecided
from dsh.history import OUTCOME_UNKNOWN, Rewound, ToolCalled, ToolReturned
from dsh.session import Session, Sessions
from dsh.tools import Tools

from ._scan import ancestry
from ._store import Manifest
from ._values import FilesRestored

_LAG = 10  # in ms: file times come from a clock that ticks this coarsely


class Activity:
    """The spans of time in which the session or its subagents could change files."""

    def __init__(self, agent: Agent, seq: int) -> None:
        sessions, tools = agent.ctx.require(Sessions), agent.ctx.require(Tools).all(agent.ctx)
        reading = {name for name, tool in tools.items() if tool.read_only}
        spans = _spans(agent.session, seq, reading)
        for child in sessions.descendants(agent.id):  # they go on after the call that began them
            with closing(sessions.open(child)) as session:
                spans += _spans(session, 0, reading)
        spans.sort()
        self._starts = [start - _LAG for start, _ in spans]
        self._ends = list(accumulate((end for _, end in spans), max))

    def explains(self, path: str, manifests: Sequence[Manifest]) -> bool:
        """Whether each change of `path` from one manifest to the next fell in such a span."""
        return all(
            self._holds(_changed_at(path, before, after) / 1e6)
            for before, after in pairwise(manifests)
            if before.content(path) != after.content(path)
        )

    def _holds(self, time: float) -> bool:
        started = bisect_right(self._starts, time)
        return started > 0 and time <= self._ends[started - 1]


def _changed_at(path: str, before: Manifest, after: Manifest) -> int:
    """A file that is gone, or moved with its folder, leaves its time on a folder above it."""
    since = before.time - _LAG * 10**6
    for name in ancestry(path):
        changed = after.files[name].changed if name in after.files else after.folders.get(name, 0)
        if changed >= since:
            return changed
    return 0


def _spans(session: Session, seq: int, reading: set[str]) -> list[tuple[float, float]]:
    kinds = (ToolCalled, ToolReturned, ApprovalAsked, ApprovalDecided, Rewound, FilesRestored)
    running: dict[str | None, float] = {}  # by call; None is a rewind
    waiting: dict[str, str] = {}  # calls, by their request for approval
    spans: list[tuple[float, float]] = []

    def end(key: str | None, time: float) -> None:
        if key in running:
            spans.append((running.pop(key), time))

    for event in session.read(*kinds, start=session.position(seq)):
        match record := event.data:
            case ToolCalled():
                if record.name not in reading:
                    running[record.call_id] = event.time
            case ToolReturned(message):
                if not message.text.endswith(OUTCOME_UNKNOWN):  # else it was logged much later
                    end(message.call_id, event.time)
            case ApprovalAsked():
                if record.call_id in running:
                    waiting[record.id] = record.call_id
                    end(record.call_id, event.time)
            case ApprovalDecided():
                if record.id in waiting:
                    running[waiting[record.id]] = event.time
            case Rewound():
                running[None] = event.time
            case FilesRestored():
                end(None, event.time)
    return spans
