"""Ends a turn so that the log is whole: the same after an answer, a cancel or a crash."""

from dsh.session import Session

from ._history import NOT_STARTED, OUTCOME_UNKNOWN, History, failed
from ._progress import Progress
from ._records import Reason, StepEnd, ToolReturned, TurnEnd


def close_step(session: Session) -> None:
    progress = session.project(Progress)
    for call in list(session.project(History).open_calls.values()):
        text = OUTCOME_UNKNOWN if call.id in progress.started_calls else NOT_STARTED
        session.append(ToolReturned(failed(call, text)))
    if progress.in_step:
        session.append(StepEnd(progress.turn, progress.step))


def close_turn(session: Session, reason: Reason) -> None:
    close_step(session)
    if (progress := session.project(Progress)).in_turn:
        session.append(TurnEnd(progress.turn, reason))
