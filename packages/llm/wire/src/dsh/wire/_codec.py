"""What every dialect has in common."""

import base64
import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import msgspec

from dsh.attachments import Attachments
from dsh.llm import Body, Image, Json, Message, ModelError, Reply, Request, Sink, ToolSchema

T = TypeVar("T")
dumps = msgspec.json.Encoder().encode


class Decoder(Protocol):
    """Reads one reply."""

    done: bool

    def feed(self, events: Sequence[bytes]) -> None: ...

    def finish(self) -> Reply:
        """Raises ModelError unless the reply is whole."""
        ...


class Codec(Protocol):
    path: str

    def encode(self, request: Request) -> Body: ...

    def decoder(self, sink: Sink) -> Decoder: ...


def parse_event(data: bytes, kind: type[T]) -> T:
    """The slow way, for an event that msgspec refused: half a surrogate pair, or bad UTF-8."""
    try:
        return msgspec.convert(json.loads(data.decode(errors="replace")), kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ModelError("stream", f"the stream held an unreadable event ({error}).") from None


def image_data(image: Image, attachments: Attachments | None) -> str | None:
    """Base64, or None if the model is not to get it."""
    data = attachments.load(image) if attachments else None
    return base64.b64encode(data).decode() if data else None


def image_stand_in(image: Image) -> str:
    return f"[The image {image.name or image.digest[:12]} cannot be shown to this model.]"


class Transcript:
    """The encoded messages and tools of a session, so that each step encodes only what is new."""

    def __init__(self, key: Hashable) -> None:
        self._key = key
        self._messages: list[Message] = []
        self._tools: Sequence[ToolSchema] | None = None
        self._encoded_tools = b""
        self._items = bytearray()
        self._digest = hashlib.sha256()

    @classmethod
    def of(cls, request: Request, key: Hashable) -> "Transcript":
        """`key` holds all that a message's encoding depends on."""
        known: Transcript | None = request.cache.get("transcript")
        seen = known._messages if known else []
        if known is None or known._key != key or list(request.messages[: len(seen)]) != seen:
            known = request.cache["transcript"] = cls(key)
        return known

    def extend(
        self, messages: Sequence[Message], encode: Callable[[Sequence[Message]], Sequence[Json]]
    ) -> None:
        """Add the messages not yet seen. `encode` gets them together: a step's results stay so."""
        if new := messages[len(self._messages) :]:
            if items := dumps(encode(new))[1:-1]:
                items = b"," + items if self._items else items
                self._items += items
                self._digest.update(items)
            self._messages += new

    def body(
        self,
        fields: Json,
        tools: Sequence[ToolSchema],
        encode_tool: Callable[[ToolSchema], Json],
        list_name: str,
        first: Any = None,
    ) -> Body:
        """`fields`, the tools, and the messages under `list_name`, with `first` before them."""
        if tools is not self._tools:
            self._tools = tools
            self._encoded_tools = b',"tools":' + dumps([*map(encode_tool, tools)]) if tools else b""
        lead = dumps(first) + (b"," if self._items else b"") if first else b""
        head = b'%b%b,"%b":[%b' % (
            dumps(fields)[:-1],
            self._encoded_tools,
            list_name.encode(),
            lead,
        )
        digest = self._digest.copy()
        digest.update(head)
        return Body(b"".join((head, self._items, b"]}")), digest.hexdigest()[:32])
