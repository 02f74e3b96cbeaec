"""Chat Completions: from a stream of chunks to a reply, however the server splits its calls."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import msgspec

from dsh.llm import (
    AssistantMessage,
    Call,
    Finish,
    Json,
    ModelError,
    Reasoning,
    Reply,
    Sink,
    Text,
    Usage,
    well_formed,
)

from ._codec import Flow, cut_short, dumps, parse_event, tokens
from ._faults import stream_error

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
_INTERRUPTED = ("insufficient_system_resource", "aborted", "error")
_UNSET = (None, "")


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _Fragment(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None
    usage: Json | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: tuple[_Choice, ...] | None = None
    usage: Json | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _Draft:
    """A call whose fragments are still coming."""

    def __init__(self) -> None:
        self.id = self.name = ""
        self.pieces: list[str] = []
        self.opaque: Json | None = None

    def call(self) -> Call:
        texts = (self.id, self.name, "".join(self.pieces))
        call_id, name, arguments = map(well_formed, texts)
        return Call(call_id, name, arguments, self.opaque)

    @property
    def whole(self) -> bool:
        if not self.name or not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            self.call().parse()
        except ValueError:
            return False
        return True


class ChatDecoder:
    def __init__(self, sink: Sink) -> None:
        self.done = False
        self._sink = sink
        self._flows = (Flow("reasoning", sink), Flow("text", sink))
        self._reasoning, self._text = (flow.pieces for flow in self._flows)
        self._drafts: list[_Draft] = []
        self._by_index: dict[int, _Draft] = {}
        self._announced = 0
        self._opaque: Json = {}
        self._details: list[Json] = []
        self._usage: Json = {}
        self._finish: str | None = None

    def feed(self, events: Sequence[bytes]) -> None:
        for data in events:
            try:
                chunk = _decode(data)
            except (ValueError, RecursionError, msgspec.DecodeError):
                if data.strip() == b"[DONE]":
                    self.done = True
                    break
                chunk = parse_event(data, _Chunk)
            if chunk.error:
                raise stream_error(chunk.error)
            if chunk.usage:
                self._usage = chunk.usage
            for choice in chunk.choices or ():
                if delta := choice.delta:
                    if delta.content:
                        self._text.append(delta.content)
                    if (
                        delta.tool_calls
                        or delta.reasoning_content
                        or delta.reasoning
                        or delta.reasoning_text
                        or delta.reasoning_details
                        or delta.refusal
                    ):
                        self._beside_text(delta)
                if choice.finish_reason or choice.usage:
                    self._finish = choice.finish_reason or self._finish
                    self._usage = choice.usage or self._usage
        for flow in self._flows:
            flow.pass_on()
        while self._announced < len(self._drafts) and self._drafts[self._announced].whole:
            self._sink(self._drafts[self._announced].call())
            self._announced += 1

    def finish(self) -> Reply:
        if not self.done:
            raise cut_short()
        if self._finish in _INTERRUPTED:
            raise ModelError("server", f"the server broke off the reply ({self._finish}).")
        blocks = (Reasoning(self._flows[0].text), Text(self._flows[1].text))
        content = (*(it for it in blocks if it.text), *(draft.call() for draft in self._drafts))
        details = {"reasoning_details": _whole_details(self._details)} if self._details else {}
        message = AssistantMessage(content, opaque=self._opaque | details or None)
        return Reply(message, _usage(self._usage), _FINISHES.get(self._finish or "", "stop"))

    def _beside_text(self, delta: _Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            self._reasoning.append(thought)
            if not delta.reasoning_content:
                self._opaque["reasoning_field"] = (
                    "reasoning" if delta.reasoning else "reasoning_text"
                )
        self._details += delta.reasoning_details or ()
        if delta.refusal:
            self._text.append(delta.refusal)
        for fragment in delta.tool_calls or ():
            self._merge(fragment)

    def _merge(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        draft = self._draft_for(fragment, function)
        draft.id = draft.id or fragment.id or ""
        if function.name and function.name != draft.name:
            draft.name += function.name
        if isinstance(function.arguments, dict):
            draft.pieces.append(dumps(function.arguments).decode())
        elif function.arguments:
            draft.pieces.append(function.arguments)
        if fragment.extra_content:
            draft.opaque = {"extra_content": fragment.extra_content}

    def _draft_for(self, fragment: _Fragment, function: _Function) -> _Draft:
        """Some servers give no index, some give every call index 0, and some repeat ids."""
        if fragment.index is not None:
            draft = self._by_index.get(fragment.index)
        else:
            named = (it for it in reversed(self._drafts) if fragment.id in (None, "", it.id))
            draft = next(named, None)
        if draft and function.name:
            other_id = fragment.id and draft.id and fragment.id != draft.id
            if other_id or (function.arguments and draft.whole):
                draft = None
        if draft is None:
            self._drafts.append(draft := _Draft())
            if fragment.index is not None:
                self._by_index[fragment.index] = draft
        return draft


def _whole_details(fragments: Sequence[Json]) -> list[Json]:
    """OpenRouter streams a thought in pieces, and its signature holds only for all of it."""
    details: list[Json] = []
    for (kind, _), run in groupby(fragments, lambda it: (it.get("type"), it.get("index"))):
        if kind not in ("reasoning.text", "reasoning.summary"):
            details += run
            continue
        field = kind.removeprefix("reasoning.")
        blocks: list[list[Json]] = []
        for piece in run:
            if not blocks or (blocks[-1][-1].get("signature") and piece.get(field)):
                blocks.append([])
            blocks[-1].append(piece)
        for pieces in blocks:
            given = {key: it for piece in pieces for key, it in piece.items() if it not in _UNSET}
            text = "".join(str(piece.get(field) or "") for piece in pieces)
            details.append(pieces[0] | given | {field: well_formed(text)})
    return details


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details")
    read = tokens(usage, "prompt_cache_hit_tokens") or tokens(prompt, "cached_tokens")
    written = tokens(prompt, "cache_write_tokens")
    fresh = max(tokens(usage, "prompt_tokens") - read - written, 0)
    thought = tokens(usage, "completion_tokens_details", "reasoning_tokens")
    return Usage(fresh, tokens(usage, "completion_tokens"), read, written, thought)
