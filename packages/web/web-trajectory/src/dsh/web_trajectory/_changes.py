"""How a step's request differs from that of the step before."""

import difflib
from typing import NamedTuple

from dsh.history import HistoryEdited, RequestHeader
from dsh.llm import Message, ModelChoice
from dsh.session import Session
from dsh.trajectory import Step, Trajectory


class Changes(NamedTuple):
    model: tuple[ModelChoice, ModelChoice] | None
    prompt: str  # a unified diff
    tools: dict[str, str]  # "added", "removed" or "changed", by name
    edits: list[HistoryEdited]
    appended: list[Message]


def changes_before(session: Session, trajectory: Trajectory, step: Step) -> Changes:
    if step.number == 1:
        return Changes(None, "", {}, [], [*step.inputs])
    previous = trajectory.step(step.number - 1)
    replies = [previous.reply] if previous.reply else []
    appended = [*replies, *(it.result for it in previous.calls if it.result), *step.inputs]
    asked_before, asked = (
        it.attempts[-1].started if it.attempts else it.started for it in (previous, step)
    )
    stop = session.position(step.end_seq) if step.end_seq else None
    events = session.read(HistoryEdited, start=session.position(previous.seq), stop=stop)
    edits = [it.data for it in events if asked_before < it.time <= asked]
    if previous.header is None or step.header is None:
        return Changes(None, "", {}, edits, appended)
    old, new = trajectory.headers[previous.header], trajectory.headers[step.header]
    lines = difflib.unified_diff(old.system.splitlines(), new.system.splitlines(), lineterm="")
    model = None if old.choice == new.choice else (old.choice, new.choice)
    return Changes(model, "\n".join(list(lines)[2:]), _tools(old, new), edits, appended)


def _tools(old: RequestHeader, new: RequestHeader) -> dict[str, str]:
    before, after = ({it.name: it for it in header.tools} for header in (old, new))
    return {
        name: "added" if name not in before else "removed" if name not in after else "changed"
        for name in before | after
        if before.get(name) != after.get(name)
    }
