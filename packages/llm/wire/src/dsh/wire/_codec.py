"""What every dialect has in common."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar, cast

import msgspec

from dsh.attachments import Attachments
from dsh.llm import (
    Body,
    Delta,
    Image,
    Json,
    Message,
    ModelError,
    Reply,
    Request,
    Sink,
    ToolSchema,
    well_formed,
)

T = TypeVar("T")
Images = Callable[[str], Attachments | None]
"""Takes a model's name. Gives None for one that is blind."""
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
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

    def decoder(self, request: Request, sink: Sink) -> Decoder: ...


class Flow:
    """Text that arrives in pieces, and goes on to the sink in batches."""

    def __init__(self, kind: Literal["text", "reasoning"], sink: Sink) -> None:
        self.pieces: list[str] = []  # none is empty
        self._kind: Literal["text", "reasoning"] = kind
        self._sink = sink
        self._passed = 0

    @property
    def text(self) -> str:
        return well_formed("".join(self.pieces))

    def pass_on(self) -> None:
        if (end := len(self.pieces)) == self._passed:
            return
        if "\ud800" <= self.pieces[-1][-1] <= "\udbff":
            end -= 1  # the other half of that character is yet to come
        if text := "".join(self.pieces[self._passed : end]):
            self._passed = end
            self._sink(Delta(self._kind, well_formed(text)))


def tokens(usage: object, *path: str) -> int:
    """A count in a server's report, or 0: all but an integer would spoil its line in the log."""
    for key in path:
        usage = cast(Json, usage).get(key) if isinstance(usage, dict) else None
    try:
        return msgspec.convert(usage, _Count, strict=False) if usage else 0
    except (msgspec.ValidationError, UnicodeError):
        return 0


def cut_short() -> ModelError:
    return ModelError("stream", "the stream ended before the reply did.")


def portable_id(call_id: str) -> str:
    """A call's id in a form that every API takes, whichever model made it."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call_id):
        return call_id
    return f"call_{hashlib.sha256(call_id.encode()).hexdigest()[:24]}"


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


def image_url(image: Image, attachments: Attachments | None) -> str | None:
    data = image_data(image, attachments)
    return data and f"data:{image.media_type};base64,{data}"


def image_stand_in(image: Image) -> str:
    return f"[The image {image.name or image.digest[:12]} cannot be shown to this model.]"


class Transcript:
    """The encoded messages and tools of a session, so that each step encodes only what is new."""

    def __init__(self, key: object) -> None:
        self._key = key
        self._messages: list[Message] = []
        self._tools: Sequence[ToolSchema] | None = None
        self._encoded_tools = b""
        self._items = bytearray()
        self._digest = hashlib.sha256()

    @classmethod
    def of(cls, request: Request, key: object) -> Self:
        """`key` holds all that a message's encoding depends on."""
        known = request.cache.get("transcript")
        if isinstance(known, cls) and known._key == key:
            seen = known._messages
            if list(request.messages[: len(seen)]) == seen:
                return known
        fresh = request.cache["transcript"] = cls(key)
        return fresh

    @property
    def size(self) -> int:
        """The bytes of the messages so far."""
        return len(self._items)

    def unseen(self, messages: Sequence[Message]) -> Sequence[Message]:
        return messages[len(self._messages) :]

    def add(self, messages: Sequence[Message], items: bytes) -> None:
        if items:
            items = b"," + items if self._items else items
            self._items += items
            self._digest.update(items)
        self._messages += messages

    def extend(
        self, messages: Sequence[Message], encode: Callable[[Sequence[Message]], Sequence[Json]]
    ) -> None:
        """Add the messages not yet seen. `encode` gets them together: a step's results stay so."""
        if new := self.unseen(messages):
            self.add(new, dumps(encode(new))[1:-1])

    def body(
        self,
        fields: Json,
        tools: Sequence[ToolSchema],
        encode_tool: Callable[[ToolSchema], Json],
        list_name: str,
        first: Any = None,
        inserts: Sequence[tuple[int, bytes]] = (),
    ) -> Body:
        """`fields`, the tools, and the messages under `list_name`, with `first` before them.

        `inserts` go into the messages for this request alone, at those offsets, in order.
        """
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
        items, start = memoryview(self._items), 0
        pieces: list[bytes | memoryview] = [head]
        for offset, insert in inserts:
            pieces += (items[start:offset], insert)
            start = offset
        return Body(b"".join((*pieces, items[start:], b"]}")), digest.hexdigest()[:32])
