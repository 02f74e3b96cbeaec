"""A reply as the events of each dialect."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ._answers import Failure, Reply
from ._request import Json, Request, compact


class Facts(NamedTuple):
    id: str
    prompt: int
    cached: int  # of the prompt
    output: int


def events(request: Request, reply: Reply, facts: Facts) -> list[bytes]:
    dialects = {"chat": _chat, "messages": _messages, "responses": _responses}
    return list(dialects[request.dialect or "chat"](request, reply, facts))


def error_body(request: Request, failure: Failure) -> bytes:
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    usual = "invalid_request_error" if failure.status < 500 else "api_error"
    error = {"type": kinds.get(failure.status, usual), "message": failure.message}
    if request.dialect == "messages":
        return compact({"type": "error", "error": error})
    return compact({"error": {**error, "param": None, "code": failure.code or error["type"]}})


def signature(thinking: str, prefix: Sequence[bytes]) -> str:
    """Covers the thought, and all that came before it."""
    parts = (compact(thinking), b"".join(prefix))
    return ".".join(hashlib.sha256(part).hexdigest()[:16] for part in parts)


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), compact({"type": kind, **fields}))


def _chat(request: Request, reply: Reply, facts: Facts) -> Iterator[bytes]:
    head = {"id": facts.id, "object": "chat.completion.chunk", "created": 1, "model": request.model}

    def chunk(delta: Json, finish: str | None = None, **rest: object) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return b"data: %b\n\n" % compact({**head, "choices": [choice], **rest})

    yield chunk({"role": "assistant", "content": ""})
    if reply.reasoning:
        yield chunk({"reasoning_content": reply.reasoning})
    for piece in reply.pieces:
        yield chunk({"content": piece})
    for index, call in enumerate(reply.calls):
        first, second = call.halves
        opening = {"index": index, "id": call.id, "type": "function"}
        function = {"name": call.name, "arguments": first}
        yield chunk({"tool_calls": [{**opening, "function": function}]})
        yield chunk({"tool_calls": [{"index": index, "function": {"arguments": second}}]})
    if reply.error is not None:
        yield b"data: %b\n\n" % compact({"error": {"message": reply.error, "code": 500}})
        return
    usage = {
        "prompt_tokens": facts.prompt,
        "completion_tokens": facts.output,
        "total_tokens": facts.prompt + facts.output,
        "prompt_tokens_details": {"cached_tokens": facts.cached},
        "prompt_cache_hit_tokens": facts.cached,
        "prompt_cache_miss_tokens": facts.prompt - facts.cached,
    }
    yield chunk({}, reply.finish or ("tool_calls" if reply.calls else "stop"), usage=usage)
    yield b"data: [DONE]\n\n"


def _messages(request: Request, reply: Reply, facts: Facts) -> Iterator[bytes]:
    blocks: list[tuple[Json, list[Json]]] = []
    if reply.reasoning:
        thought = {"type": "thinking_delta", "thinking": reply.reasoning}
        seal = {"type": "signature_delta", "signature": signature(reply.reasoning, request.units)}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, seal]))
    if reply.pieces:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in call.halves]
        blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))

    fresh, caching = facts.prompt - facts.cached, b'"cache_control"' in request.body
    usage = {
        "input_tokens": 0 if caching else facts.prompt,
        "cache_read_input_tokens": facts.cached if caching else 0,
        "cache_creation_input_tokens": fresh if caching else 0,
        "output_tokens": 0,
    }
    message = {"id": facts.id, "type": "message", "role": "assistant", "model": request.model}
    yield _event("message_start", message={**message, "content": [], "usage": usage})
    for index, (block, deltas) in enumerate(blocks):
        yield _event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    if reply.error is not None:
        yield _event("error", error={"type": "overloaded_error", "message": reply.error})
        return
    finish = reply.finish or ("tool_use" if reply.calls else "end_turn")
    stop = {"length": "max_tokens", "content_filter": "refusal"}.get(finish, finish)
    yield _event(
        "message_delta", delta={"stop_reason": stop}, usage={"output_tokens": facts.output}
    )
    yield _event("message_stop")


def _responses(request: Request, reply: Reply, facts: Facts) -> Iterator[bytes]:
    output: list[Json] = []

    def item(start: Json, kind: str, deltas: Sequence[str], end: Json) -> Iterator[bytes]:
        place = {"output_index": len(output)}
        yield _event("response.output_item.added", **place, item=start)
        part = {"summary_index" if start["type"] == "reasoning" else "content_index": 0}
        for delta in deltas:
            yield _event(
                f"response.{kind}.delta", **place, **part, item_id=start["id"], delta=delta
            )
        output.append(start | end)
        yield _event("response.output_item.done", **place, item=output[-1])

    yield _event("response.created", response={"id": facts.id})
    if reply.reasoning:
        start: Json = {"type": "reasoning", "id": f"rs_{facts.id}", "summary": []}
        end: Json = {"summary": [{"type": "summary_text", "text": reply.reasoning}]}
        if "reasoning.encrypted_content" in (request.json.get("include") or ()):
            end["encrypted_content"] = f"sealed-{start['id']}"
        yield from item(start, "reasoning_summary_text", [reply.reasoning], end)
    if reply.pieces:
        start = {"type": "message", "id": f"msg_{facts.id}", "role": "assistant", "content": []}
        end = {"content": [{"type": "output_text", "text": "".join(reply.pieces)}]}
        yield from item(start, "output_text", reply.pieces, end)
    for call in reply.calls:
        start = {"type": "function_call", "id": f"fc_{facts.id}_{len(output)}", "arguments": ""}
        start |= {"call_id": call.id, "name": call.name}
        yield from item(start, "function_call_arguments", call.halves, {"arguments": call.encoded})
    usage = {
        "input_tokens": facts.prompt,
        "input_tokens_details": {"cached_tokens": facts.cached},
        "output_tokens": facts.output,
        "total_tokens": facts.prompt + facts.output,
    }
    status = "completed"
    response: Json = {"id": facts.id, "usage": usage}
    if reply.error is not None:
        status, response["error"] = "failed", {"code": "server_error", "message": reply.error}
    elif reply.finish not in (None, "stop"):
        reason = "max_output_tokens" if reply.finish == "length" else reply.finish
        status, response["incomplete_details"] = "incomplete", {"reason": reason}
    yield _event(f"response.{status}", response={**response, "status": status})
