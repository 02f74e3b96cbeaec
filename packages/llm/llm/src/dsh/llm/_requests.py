"""A request to a model, and what comes back."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import msgspec

from dsh.core import DshError

from ._messages import AssistantMessage, Call, Json, Message, Value

Effort = Literal["off", "low", "high", "max"]
Finish = Literal["stop", "length", "filtered", "aborted"]


class ToolSchema(Value, frozen=True):
    name: str
    description: str
    parameters: Json


class ModelChoice(Value, frozen=True):
    provider: str
    model: str
    effort: Effort | None = None  # None leaves it to the provider
    max_tokens: int | None = None

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


class Usage(Value, frozen=True):
    """The three kinds of input do not overlap; reasoning is part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: Self) -> Self:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return type(self)(*(mine + theirs for mine, theirs in pairs))


class Price(Value, frozen=True):
    """For a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, usage: Usage) -> float:
        return (
            usage.input_tokens * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
        ) / 1e6


class ModelInfo(Value, frozen=True):
    context_window: int = 262_144
    max_tokens: int = 32_768
    images: bool = False
    price: Price | None = None


class Request(msgspec.Struct, frozen=True):
    choice: ModelChoice
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    session_id: str | None = None  # set for a step of that session, not for a side request
    cache: dict[str, Any] = {}  # the same for each step, so that codecs encode a message once


class Body(msgspec.Struct, frozen=True):
    """A request as it goes on the wire."""

    data: bytes
    digest: str


class Delta(Value, frozen=True):
    kind: Literal["text", "reasoning"]
    text: str


Sink = Callable[[Delta | Call], None]
"""Hears text as it streams, and calls, in order, each once its arguments are whole."""


class Reply(Value, frozen=True):
    message: AssistantMessage
    usage: Usage = Usage()
    finish: Finish = "stop"


Fault = Literal[
    "auth", "balance", "invalid", "overflow", "rate-limit", "server", "stream", "unreachable"
]


class ModelError(DshError):
    def __init__(
        self, kind: Fault, message: str, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind: Fault = kind
        self.retry_after = retry_after
        self.window = window  # in tokens, if the server named it with an overflow

    @property
    def transient(self) -> bool:
        return self.kind in ("rate-limit", "server", "stream", "unreachable")
