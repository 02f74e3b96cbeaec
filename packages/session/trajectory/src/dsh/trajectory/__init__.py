"""Views of a session's log: its steps, the request of each, exports and forks.

Steps are numbered from 1 through the whole session.
"""

from ._export import FORMATS, Format, export, fenced, plain
from ._fork import fork
from ._requests import Sent, history_before, request_at, sent_requests
from ._trajectory import Attempt, CallTrace, Step, Trajectory, Turn

__all__ = [
    "FORMATS",
    "Attempt",
    "CallTrace",
    "Format",
    "Sent",
    "Step",
    "Trajectory",
    "Turn",
    "export",
    "fenced",
    "fork",
    "history_before",
    "plain",
    "request_at",
    "sent_requests",
]
