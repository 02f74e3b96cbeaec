"""What a replay takes from the log."""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any

import msgspec

from dsh.agent import Dropped, Queued
from dsh.approval import ApprovalAsked, ApprovalDecided
from dsh.history import (
    DecidedOutside,
    Entry,
    History,
    HistoryEdited,
    ModelSelected,
    OutsideTools,
    ToolCalled,
    ToolReturned,
)
from dsh.llm import Json, UserMessage
from dsh.session import Event, Record, Session
from dsh.trajectory import Step, Trajectory, Turn
from dsh.workplace import PermissionSet

# What a replay writes itself, or what tells of work that it does not do. All else is the state of
# some plugin.
_NOT_STATE = (
    *("turn/", "step/", "user/", "assistant/", "request/", "tool/", "inbox/", "history/"),
    *("approval/asked", "approval/decided", "notice", "compaction/", "sandbox/"),
    *("job/", "subagent/", "session/", "workspace/", "original/"),
)


class Recording:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.trajectory = session.project(Trajectory)
        self._queued = {event.data.message.id: event for event in session.read(Queued)}
        self._history, self._history_read = History(), 0

    def span(self, step: Step) -> tuple[int, int]:
        """From its start to that of the next step."""
        later = self.trajectory.steps[step.number : step.number + 1]
        stop = self.session.position(later[0].seq) if later else len(self.session)
        return self.session.position(step.seq), stop

    def outside_input(self, step: Step) -> list[UserMessage]:
        """What it took from the inbox, as it was sent, but for plugins' objections to stopping."""
        before = self.trajectory.steps[step.number - 2] if step.number > 1 else None
        stopped = before and before.turn == step.turn and not before.calls and before.end_seq
        if before and self.decided_outside(before):
            stopped = None
        opened = self.session.position(step.seq) + 1 + len(step.inputs)
        replaced = self.session.read(Dropped, start=opened, stop=min(opened + 1, len(self.session)))
        ids = [*(it.id for it in step.inputs), *(it for event in replaced for it in event.data.ids)]
        queued = sorted(
            (self._queued[it] for it in ids if it in self._queued), key=lambda it: it.seq
        )
        return [
            event.data.message
            for event in queued
            if event.data.message.source == "user" or not stopped or event.seq < stopped
        ]

    def ended_by_plugins(self, turn: Turn) -> bool:
        """And not by the user, a budget, a crash or the provider."""
        if turn.reason is None or turn.reason.kind not in ("completed", "blocked", "max-tokens"):
            return False
        return not self.decided_outside(self.trajectory.step(turn.steps[-1]))

    def decided_outside(self, step: Step) -> bool:
        """Whether the turn's end or going on after it turned on what a replay does not have."""
        start, stop = self.span(step)
        return DecidedOutside.TYPE in takewhile("turn/end".__ne__, self.session.types[start:stop])

    def state(self, start: int, stop: int) -> Iterator[Record]:
        """The records of plugins between two positions."""
        for position in range(start, stop):
            if not self.session.types[position].startswith(_NOT_STATE):
                for event in self.session.raw(position, position + 1):
                    data: Json = event.data
                    if type(data) is dict:
                        yield _record_class(event.type, tuple(data))(*data.values())

    def state_from_call(self, step: Step, call_id: str) -> Iterator[Record]:
        """What the tool logged, such as a todo list."""
        start, stop = self.span(step)
        seqs = [
            event.seq
            for event in self.session.read(ToolCalled, ToolReturned, start=start, stop=stop)
            if call_id
            == (it.call_id if isinstance(it := event.data, ToolCalled) else it.message.call_id)
        ]
        return self.state(*map(self.session.position, seqs)) if len(seqs) == 2 else iter(())

    def settings(self, step: Step) -> list[Record]:
        """What the user chose while it ran."""
        start, stop = self.span(step)
        events = self.session.read(ModelSelected, PermissionSet, start=start, stop=stop)
        return [event.data for event in events]

    def state_before_reply(self, step: Step) -> Iterator[Record]:
        """What was logged while the model wrote, as by `/plan`."""
        start, stop = self.span(step)
        types = self.session.types[start:stop]
        return self.state(start, start + types.index("assistant/message"))

    def state_after(self, step: Step) -> Iterator[Record]:
        """From its end to the next step."""
        return self.state(self.session.position(step.end_seq or step.seq), self.span(step)[1])

    def outside_tools(self, step: Step) -> OutsideTools | None:
        """If they changed with this step."""
        start, stop = self.span(step)
        events = list(self.session.read(OutsideTools, start=start, stop=stop))
        return events[-1].data if events else None

    def decision(self, step: Step, call_id: str) -> ApprovalDecided | None:
        start, stop = self.span(step)
        asked = self.session.read(ApprovalAsked, start=start, stop=stop)
        ids = {event.data.id for event in asked if event.data.call_id == call_id}
        decided = self.session.read(ApprovalDecided, start=start, stop=stop)
        return next((event.data for event in decided if event.data.id in ids), None)

    def edited_history(self, step: Step) -> tuple[Entry, ...] | None:
        """The messages of its request, if the history was edited since the request before."""
        start, stop = self.span(step)
        types = self.session.types[start:stop]
        asked = start + types.index("assistant/message") if step.reply else stop
        edited = False
        event: Event[Any]
        for event in self.session.read(*History.READS, start=self._history_read, stop=asked):
            edited |= isinstance(event.data, HistoryEdited)
            self._history.apply(event)
        self._history_read = asked
        messages = self._history.messages
        return tuple(map(Entry, range(len(messages)), messages)) if edited else None


@cache
def _record_class(kind: str, keys: tuple[str, ...]) -> Any:
    """A record that is stored as that event was. Its plugin reads it back as its own class."""
    names = {f"field{at}": key for at, key in enumerate(keys)}
    return msgspec.defstruct(
        "Copied", names, bases=(Record,), namespace={"TYPE": kind}, rename=names, frozen=True
    )
