"""Past requests, rebuilt from the log. A provider's `encode` gives their bytes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dsh.core import DshError
from dsh.history import AssistantSaid, History, RequestHeader, RequestSent, StepStart
from dsh.llm import Request
from dsh.request import build_request
from dsh.session import Event, Session

from ._trajectory import Trajectory


class Sent(NamedTuple):
    step: int
    request: Request
    record: RequestSent


def history_before(session: Session, seq: int) -> History:
    """What the model saw just before that event."""
    history = History()
    for event in session.read(*History.READS, stop=session.position(seq)):
        history.apply(event)
    return history


def sent_requests(session: Session) -> Iterator[Sent]:
    """Every attempt that went on the wire, in order."""
    history, header, step = History(), None, 0
    event: Event[Any]
    for event in session.read(*History.READS, StepStart, RequestHeader, RequestSent):
        match record := event.data:
            case StepStart():
                step += 1
            case RequestHeader():
                header = record
            case RequestSent():
                if header:
                    request = build_request(session.id, header, history, record.max_tokens)
                    yield Sent(step, request, record)
            case _:
                history.apply(event)


def request_at(session: Session, step: int) -> Request:
    """The request of a step; of several attempts, the last."""
    trajectory = session.project(Trajectory)
    found = trajectory.step(step)
    later = trajectory.steps[step : step + 1]
    start, stop = session.position(found.seq), session.position(later[0].seq) if later else None
    sent = list(session.read(RequestSent, start=start, stop=stop))
    moments = sent or list(session.read(AssistantSaid, start=start, stop=stop))
    if found.header is None or not moments:
        raise DshError(f"the log has no request for step {step}. Try another step.")
    history = history_before(session, moments[-1].seq)
    max_tokens = sent[-1].data.max_tokens if sent else None
    return build_request(session.id, trajectory.headers[found.header], history, max_tokens)
