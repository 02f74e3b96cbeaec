"""OpenAI Responses: from a stream of events to a reply. Deltas are shown; whole items are kept."""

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

from ._codec import Flow, cut_short, parse_event, tokens
from ._faults import stream_error

_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete")
_FINISHES: dict[str, Finish] = {"content_filter": "filtered"}  # all others are limits


class _Part(msgspec.Struct, omit_defaults=True):
    type: str
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None


class _Response(msgspec.Struct):
    output: list[_Item] | None = None
    usage: Json | None = None
    incomplete_details: Json | None = None
    error: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class ResponsesDecoder:
    def __init__(self, sink: Sink) -> None:
        self.done = False
        self._sink = sink
        self._text = Flow("text", sink)
        self._reasoning = Flow("reasoning", sink)
        self._items: list[_Item] = []
        self._response = _Response()

    def feed(self, events: Sequence[bytes]) -> None:
        for data in events:
            try:
                event = _decode(data)
            except (ValueError, RecursionError, msgspec.DecodeError):
                event = parse_event(data, _Event)
            if (kind := event.type) in _TEXT or kind in _REASONING:
                if event.delta and isinstance(event.delta, str):
                    (self._text if kind in _TEXT else self._reasoning).pieces.append(event.delta)
            elif kind in _ENDS:
                self.done, self._response = True, event.response or self._response
                break
            else:
                self._frame(event)
        self._pass_on()

    def finish(self) -> Reply:
        if not self.done:
            raise cut_short()
        reason = (self._response.incomplete_details or {}).get("reason")
        finish = _FINISHES.get(str(reason), "length") if reason else "stop"
        content: list[Text | Reasoning | Call] = []
        heads: list[Json] = []
        for item in self._items or self._response.output or ():
            if item.type == "function_call":
                content.append(_call(item))
            elif item.type == "reasoning":
                content.append(_thought(item))
            elif item.type == "message" and (text := _joined(item.content, "")):
                content.append(Text(text))
                head = {"id": item.id, "phase": item.phase} if item.id else {}
                heads.append({name: value for name, value in head.items() if value})
        if not heads and self._text.text:  # a message that was cut off may never be `done`
            content.append(Text(self._text.text))
        message = AssistantMessage(tuple(content), opaque={"messages": heads} if heads else None)
        usage = _usage(self._response.usage or {})
        return Reply(message, usage, finish)

    def _frame(self, event: _Event) -> None:
        if event.type == "response.output_item.done" and event.item:
            self._items.append(event.item)
            if event.item.type == "function_call":
                self._pass_on()
                self._sink(_call(event.item))
        elif event.type == "response.failed":
            raise stream_error(event.response and event.response.error)
        elif event.error or event.type == "error":
            raise stream_error(event.error or {"code": event.code, "message": event.message})

    def _pass_on(self) -> None:
        self._reasoning.pass_on()
        self._text.pass_on()


def _joined(parts: list[_Part] | None, separator: str) -> str:
    return well_formed(separator.join(it.text or it.refusal or "" for it in parts or ()))


def _call(item: _Item) -> Call:
    call_id, name, arguments = (
        well_formed(it or "") for it in (item.call_id, item.name, item.arguments)
    )
    return Call(call_id, name, arguments, {"item_id": item.id} if item.id else None)


def _thought(item: _Item) -> Reasoning:
    text = _joined(item.summary, "\n\n") or _joined(item.content, "")
    replay: Json = {"type": "reasoning", "summary": msgspec.to_builtins(item.summary or [])}
    if item.content:
        replay["content"] = msgspec.to_builtins(item.content)
    if item.encrypted_content:  # without it, an id would be looked up in a store that is off
        replay |= {"id": item.id, "encrypted_content": item.encrypted_content}
    return Reasoning(text, {"item": replay} if item.content or item.encrypted_content else None)


def _usage(usage: Json) -> Usage:
    prompt = usage.get("input_tokens_details")
    read, written = tokens(prompt, "cached_tokens"), tokens(prompt, "cache_write_tokens")
    fresh = max(tokens(usage, "input_tokens") - read - written, 0)
    thought = tokens(usage, "output_tokens_details", "reasoning_tokens")
    return Usage(fresh, tokens(usage, "output_tokens"), read, written, thought)
