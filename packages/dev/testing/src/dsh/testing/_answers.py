"""What a script can answer with."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ._request import Json
from ._waiting import eventually, wait_until


@dataclass(frozen=True)
class Call:
    """A tool call. Arguments given as a string are sent as they are, malformed or not."""

    name: str
    arguments: Json | str = field(default_factory=Json)
    id: str | None = None  # None gets a unique one

    @property
    def encoded(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def halves(self) -> tuple[str, str]:
        middle = len(self.encoded) // 2
        return self.encoded[:middle], self.encoded[middle:]


def call(name: str, /, **arguments: object) -> Call:
    """A call with its arguments as keywords.

    >>> call("read", file_path="a.py").encoded
    '{"file_path": "a.py"}'
    """
    return Call(name, arguments)


class Hold:
    """Stops a reply after `after` events (below 0, counted from the end) until it is released.

    With None, it stops before the status line. One that is never released is a stalled stream.
    """

    def __init__(self, after: int | None = None) -> None:
        self.after = after
        self.arrivals = 0  # how many replies have got this far
        self.released = threading.Event()

    def release(self) -> None:
        self.released.set()

    def wait(self, replies: int = 1) -> None:
        """Block until that many replies are held."""
        wait_until(lambda: self.arrivals >= replies)

    async def reached(self, replies: int = 1) -> None:
        """Wait until that many replies are held."""
        await eventually(lambda: self.arrivals >= replies)


@dataclass(frozen=True)
class Reply:
    """A streamed answer. A sequence of strings is sent as one event each."""

    text: str | Sequence[str] = ()
    calls: Sequence[Call] = ()
    reasoning: str = ""
    finish: str | None = None  # "length" and "content_filter" are translated; others go as given
    error: str | None = None  # an error event with this message takes the place of the ending
    cut: int | None = None  # send only events[:cut], then drop the connection
    hold: Hold | None = None
    delay: float = 0.0  # seconds before the first byte
    pace: float = 0.0  # seconds between events
    prompt_tokens: int | None = None  # to report, in place of the request's size
    output_tokens: int | None = None

    @property
    def pieces(self) -> Sequence[str]:
        return [self.text] if isinstance(self.text, str) else self.text


@dataclass(frozen=True)
class Failure:
    """An HTTP error, with a body in the dialect's form."""

    status: int
    message: str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict[str, str])
    code: str | None = None


@dataclass(frozen=True)
class Raw:
    """These very bytes as the body. A sequence is sent as one HTTP chunk each."""

    body: bytes | Sequence[bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: Mapping[str, str] = field(default_factory=dict[str, str])
    cut: int | None = None
    hold: Hold | None = None
    delay: float = 0.0
    pace: float = 0.0


Answer = Reply | Failure | Raw | Call | str
