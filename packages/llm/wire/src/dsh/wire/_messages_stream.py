"""Anthropic Messages: from a stream of events to a reply."""

from collections.abc import Sequence
from typing import Any

import msgspec

from dsh.llm import (
    AssistantMessage,
    Call,
    Finish,
    Json,
    Reasoning,
    Reply,
    Sink,
    Text,
    Usage,
    well_formed,
)

from ._codec import Flow, cut_short, dumps, parse_event, tokens
from ._faults import stream_error

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}


class _Piece(msgspec.Struct, gc=False):
    """The start of a block, or a delta."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json | None = None
    stop_reason: str | None = None


class _Start(msgspec.Struct):
    usage: Json | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Piece | None = None
    content_block: _Piece | None = None
    message: _Start | None = None
    usage: Json | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class _Block:
    def __init__(self, start: _Piece, sink: Sink) -> None:
        self.start = start
        self.signature = ""
        self.flow = Flow("reasoning" if start.type == "thinking" else "text", sink)
        self.arguments: list[str] = []
        self.add(start)

    def add(self, piece: _Piece) -> None:
        if text := piece.text or piece.thinking:
            self.flow.pieces.append(text)
        elif piece.partial_json:
            self.arguments.append(piece.partial_json)
        if piece.signature:
            self.signature += piece.signature

    def call(self) -> Call:
        start = self.start
        arguments = "".join(self.arguments) or (dumps(start.input).decode() if start.input else "")
        call_id, name, arguments = map(well_formed, (start.id or "", start.name or "", arguments))
        return Call(call_id, name, arguments)

    def whole(self, stamp: str) -> Text | Reasoning | Call | None:
        match self.start.type:
            case "text":
                return Text(text) if (text := self.flow.text) else None
            case "tool_use":
                return self.call()
            case "thinking":
                signed = {"signature": self.signature, "prefix": stamp} if self.signature else None
                return Reasoning(self.flow.text, signed)
            case "redacted_thinking":
                return Reasoning("", {"redacted": self.start.data, "prefix": stamp})
            case _:
                return None


class MessagesDecoder:
    def __init__(self, sink: Sink, stamp: str) -> None:
        """`stamp` stands for the request's prefix, to which the reply's thinking is bound."""
        self.done = False
        self._sink = sink
        self._stamp = stamp
        self._blocks: dict[int, _Block] = {}
        self._usage: Json = {}
        self._stop = ""

    def feed(self, events: Sequence[bytes]) -> None:
        for data in events:
            try:
                event = _decode(data)
            except (ValueError, RecursionError, msgspec.DecodeError):
                event = parse_event(data, _Event)
            if event.type == "content_block_delta":
                if event.delta and (block := self._blocks.get(event.index)):
                    block.add(event.delta)
            elif event.type == "message_stop":
                self.done = True
                break
            else:
                self._frame(event)
        self._pass_on()

    def finish(self) -> Reply:
        if not self.done:
            raise cut_short()
        blocks = (block.whole(self._stamp) for block in self._blocks.values())
        message = AssistantMessage(tuple(block for block in blocks if block))
        return Reply(message, _usage(self._usage), _FINISHES.get(self._stop, "stop"))

    def _frame(self, event: _Event) -> None:
        if event.error or event.type == "error":
            raise stream_error(event.error)
        if event.content_block:
            self._blocks[event.index] = _Block(event.content_block, self._sink)
        elif event.type == "content_block_stop":
            self._pass_on()
            if (block := self._blocks.get(event.index)) and block.start.type == "tool_use":
                self._sink(block.call())
        elif event.delta:
            self._stop = event.delta.stop_reason or self._stop
        # Each count is the total so far, and a later event may leave it out.
        counts = event.usage or (event.message and event.message.usage) or {}
        self._usage |= {name: count for name, count in counts.items() if count is not None}

    def _pass_on(self) -> None:
        for block in self._blocks.values():
            block.flow.pass_on()


def _usage(usage: Json) -> Usage:
    return Usage(
        tokens(usage, "input_tokens"),
        tokens(usage, "output_tokens"),
        tokens(usage, "cache_read_input_tokens"),
        tokens(usage, "cache_creation_input_tokens"),
        tokens(usage, "output_tokens_details", "thinking_tokens"),
    )
