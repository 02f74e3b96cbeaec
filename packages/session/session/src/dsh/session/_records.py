"""The log's format: a header line, then one event a line."""

import json
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

FORMAT = 1
D = TypeVar("D", covariant=True)


class Record(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The data of one type of event. A plugin defines its own by subclassing.

    >>> class Greeted(Record, frozen=True):
    ...     TYPE = "greet/done"
    ...     name: str
    """

    TYPE: ClassVar[str]


class Event(msgspec.Struct, Generic[D], frozen=True):
    type: str
    seq: int
    time: float  # milliseconds since 1970
    data: D


class Header(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", tag="session"):
    version: int
    id: str
    created_at: float
    cwd: str
    parent_session: str | None = None  # the session that delegated to this one
    delegation_depth: int = 0
    forked_from: str | None = None
    seed_length: int = 0  # how many events came from that session
    profile: str | None = None  # the one that it began under


class Notice(Record, frozen=True):
    """Something for the user to read. The model does not see it."""

    TYPE = "notice"
    text: str
    level: Literal["info", "warning", "error"] = "info"


class Title(Record, frozen=True):
    TYPE = "session/title"
    title: str


_encode = msgspec.json.Encoder().encode


def encode_line(value: Any) -> tuple[bytes, bool]:
    """`value` as a line of well-formed UTF-8, and whether text had to be mended for that."""
    try:
        return _encode(value) + b"\n", False
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        mended = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        return mended.encode() + b"\n", True
