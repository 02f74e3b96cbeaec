"""A scripted model server, and the means to run dsh against it. See `fixtures` for pytest."""

from ._answers import Answer, Call, Failure, Hold, Raw, Reply, call
from ._cli import Cli, Process, Result
from ._harness import Harness
from ._model import Model, Script
from ._request import Json, Request
from ._tty import Tty
from ._user import User
from ._waiting import eventually, wait_until

__all__ = [
    "Answer",
    "Call",
    "Cli",
    "Failure",
    "Harness",
    "Hold",
    "Json",
    "Model",
    "Process",
    "Raw",
    "Reply",
    "Request",
    "Result",
    "Script",
    "Tty",
    "User",
    "call",
    "eventually",
    "wait_until",
]
