"""Anthropic Messages: from a request to its body.

A thinking block's signature covers all that came before it, and a request with a block whose
prefix has changed is refused. So each block is stamped with a digest of its prefix, and goes back
only while that holds: after a compaction or a change of tools, the older blocks are left out.
"""

import hashlib
import re
from collections.abc import Callable, Sequence
from itertools import groupby

import msgspec

from dsh.llm import (
    AssistantMessage,
    Body,
    Call,
    Json,
    Message,
    Part,
    Reasoning,
    Request,
    Sink,
    Text,
    ToolMessage,
    ToolSchema,
)

from ._codec import Decoder, Images, Transcript, dumps, image_data, image_stand_in, portable_id
from ._messages_stream import MessagesDecoder

_MARK = {"cache_control": {"type": "ephemeral"}}
_MARK_BYTES = b"," + dumps(_MARK)[1:-1]
_CLOSING = len(b"}]}")  # of a message's last block, its content, and the message
_NO_TEXT = {"type": "text", "text": "(no text)"}
_BUDGETS = {"low": 2048, "high": 16_384, "max": 31_999}


class _Thread(Transcript):
    def __init__(self, key: object) -> None:
        super().__init__(key)
        self.prefix = hashlib.sha256()
        self.last_request_end = 0  # where the messages before the last reply end


class MessagesCodec:
    path = "/v1/messages"

    def __init__(self, max_tokens: Callable[[str], int], images: Images) -> None:
        """Both take a model's name. `images` gives None for one that is blind."""
        self._max_tokens = max_tokens
        self._images = images

    def encode(self, request: Request) -> Body:
        choice, thread = request.choice, self._thread(request)
        most = choice.max_tokens or self._max_tokens(choice.model)
        fields: Json = {"model": choice.model, "stream": True, "max_tokens": most}
        if request.system:
            fields["system"] = [{"type": "text", "text": request.system, **_MARK}]
        # A mark looks back 20 blocks only, so the end of the last request keeps one too.
        ends = sorted({thread.last_request_end, thread.size} - {0})
        marks = [(end - _CLOSING, _MARK_BYTES) for end in ends]
        fields |= _thinking(choice.model, choice.effort, most)
        return thread.body(fields, request.tools, _tool, "messages", inserts=marks)

    def decoder(self, request: Request, sink: Sink) -> Decoder:
        return MessagesDecoder(sink, _stamp(self._thread(request)))

    def _thread(self, request: Request) -> _Thread:
        choice = request.choice
        key = (self, choice.provider, choice.model, request.system, request.tools)
        thread = _Thread.of(request, key)
        if not thread.size:
            thread.prefix = hashlib.sha256(dumps([request.system, request.tools]))
        for kind, group in groupby(thread.unseen(request.messages), type):
            # A reply's results share one message; any other has its own, however they came in.
            for run in [list(group)] if kind is ToolMessage else ([it] for it in group):
                if kind is AssistantMessage:
                    thread.last_request_end = thread.size
                encoded = dumps(self._message(run, request, _stamp(thread)))
                thread.prefix.update(encoded)
                thread.add(run, encoded)
        return thread

    def _message(self, run: Sequence[Message], request: Request, stamp: str) -> Json:
        first, model = run[0], request.choice.model
        if isinstance(first, AssistantMessage):
            return {"role": "assistant", "content": _reply(first, request, stamp)}
        if not isinstance(first, ToolMessage):
            return {"role": "user", "content": self._blocks(first.content, model)}
        results = (it for it in run if isinstance(it, ToolMessage))
        return {"role": "user", "content": [self._result(it, model) for it in results]}

    def _result(self, message: ToolMessage, model: str) -> Json:
        return {
            "type": "tool_result",
            "tool_use_id": portable_id(message.call_id),
            "content": self._blocks(message.content, model),
            **({"is_error": True} if message.is_error else {}),
        }

    def _blocks(self, content: Sequence[Part], model: str) -> list[Json]:
        blocks: list[Json] = []
        for part in content:
            if isinstance(part, Text):
                blocks += _text(part.text)
            elif data := image_data(part, self._images(model)):
                source = {"type": "base64", "media_type": part.media_type, "data": data}
                blocks.append({"type": "image", "source": source})
            else:
                blocks += _text(image_stand_in(part))
        return blocks or [_NO_TEXT]


def _stamp(thread: _Thread) -> str:
    return thread.prefix.hexdigest()[:16]


def _is_deepseek(model: str) -> bool:
    return model.startswith("deepseek")


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []  # an empty block is refused


def _reply(message: AssistantMessage, request: Request, stamp: str) -> list[Json]:
    own = message.provider == request.choice.provider
    unbound = _is_deepseek(request.choice.model)  # it wants every thought, and checks none
    blocks: list[Json] = []
    for block in message.content:
        if isinstance(block, Text):
            blocks += _text(block.text)
        elif isinstance(block, Call):
            given = msgspec.Raw(block.valid_arguments)
            call_id = portable_id(block.id)
            blocks.append({"type": "tool_use", "id": call_id, "name": block.name, "input": given})
        elif unbound or (own and (block.opaque or {}).get("prefix") == stamp):
            blocks.append(_thought(block, own))
    if not any(it["type"] in ("text", "tool_use") for it in blocks[-1:]):
        blocks.append(_NO_TEXT)
    if unbound and not any(it["type"] == "thinking" for it in blocks):
        blocks.insert(0, _thought(Reasoning(""), own))
    return blocks


def _thought(block: Reasoning, own: bool) -> Json:
    opaque = (block.opaque or {}) if own else {}
    if "redacted" in opaque:
        return {"type": "redacted_thinking", "data": opaque["redacted"]}
    return {"type": "thinking", "thinking": block.text, "signature": opaque.get("signature", "")}


def _thinking(model: str, effort: str | None, max_tokens: int) -> Json:
    """Which form is accepted depends on the model."""
    if _is_deepseek(model):
        if effort == "off":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "output_config": {"effort": effort or "high"}}
    version = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})\b)?", model)
    if version and (int(version[1]), int(version[2] or 0)) >= (4, 6):
        # Some of these refuse to have thinking turned off.
        level = (
            {"output_config": {"effort": "low" if effort == "off" else effort}} if effort else {}
        )
        return {"thinking": {"type": "adaptive", "display": "summarized"}, **level}
    budget = min(_BUDGETS.get(effort or "off", 0), max_tokens // 2)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}


def _tool(tool: ToolSchema) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
