"""Single events, and how they hang together."""

from typing import Any

import msgspec

from dsh.history import AssistantSaid, History, HistoryEdited, ToolCalled, ToolReturned
from dsh.session import Event, Session
from dsh.tools import ToolError
from dsh.trajectory import Trajectory

from ._times import show_time

_BRIEF = 200


def read_events(session: Session, seq: int, before: int, after: int) -> str:
    position = _position(session, seq)
    lines: list[str] = []
    for event in session.raw(max(0, position - max(0, before)), position + max(0, after) + 1):
        data = msgspec.json.encode(event.data).decode()
        if event.seq != seq and len(data) > _BRIEF:
            data = f"{data[:_BRIEF]}…"
        lines.append(f"seq {event.seq} {event.type} {show_time(event.time)}: {data}")
    return "\n".join(lines)


def trace_event(session: Session, seq: int) -> str:
    position = _position(session, seq)
    lines = [f"seq {seq} {session.types[position]}"]
    for step in session.project(Trajectory).steps:
        if step.seq <= seq <= (step.end_seq or session.next_seq):
            lines.append(f"In turn {step.turn}, step {step.number}.")
            stop = session.position(step.end_seq or session.next_seq)
            lines += _linked(session, seq, session.position(step.seq), stop)
    if session.types[position] in (kind.TYPE for kind in History.READS):
        lines += _replacements(session, seq)
    return "\n".join(lines)


def _position(session: Session, seq: int) -> int:
    position = session.position(seq)
    if [event.seq for event in session.raw(position, position + 1)] != [seq]:
        raise ToolError(f"there is no event {seq}. The last is {session.next_seq - 1}.")
    return position


def _linked(session: Session, seq: int, start: int, stop: int) -> list[str]:
    def call_ids(event: Event[Any]) -> set[str]:
        match record := event.data:
            case AssistantSaid(message):
                return {call.id for call in message.calls}
            case ToolReturned(message):
                return {message.call_id}
            case _:
                return {record.call_id}

    events = list(session.read(AssistantSaid, ToolCalled, ToolReturned, start=start, stop=stop))
    own = {call_id for event in events if event.seq == seq for call_id in call_ids(event)}
    return [
        f"Linked: seq {it.seq} {it.type}" for it in events if it.seq != seq and own & call_ids(it)
    ]


def _replacements(session: Session, seq: int) -> list[str]:
    lines: list[str] = []
    for edit in session.read(HistoryEdited, start=session.position(seq)):
        for splice in edit.data.splices:
            if edit.seq == seq:
                lines.append(f"Replaces seq {splice.first} to {splice.last} ({edit.data.reason}).")
            elif splice.first <= seq <= splice.last:
                lines.append(f"Replaced or dropped by seq {edit.seq} ({edit.data.reason}).")
    return lines
