"""What the real APIs refuse, with their status and, where it is known, their wording."""

import json
import re
from collections.abc import Iterator

from ._answers import Failure
from ._request import Json, Request, blocks
from ._streams import signature

_DEEPSEEK_MAX_TOKENS = 393_216
_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def refusal(request: Request, key: str | None, window: int | None) -> Failure | None:
    if key is not None and key not in _keys(request):
        if request.dialect == "messages":
            return Failure(401, "invalid x-api-key")
        return Failure(401, "Authentication Fails, Your api key is invalid", code="invalid_api_key")
    if request.dialect is None:
        return None
    rules = {"chat": _chat, "messages": _messages, "responses": _responses}[request.dialect]
    try:
        json.dumps(request.json, ensure_ascii=False).encode()
        for problem in (*_tools(request), *rules(request)):
            return problem if isinstance(problem, Failure) else Failure(400, problem)
    except UnicodeError:
        return Failure(400, "Failed to parse the request body as JSON: invalid unicode code point")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        return Failure(400, f"Failed to deserialize the JSON body into the target type: {error!r}")
    return _overflow(request, window) if window else None


def _keys(request: Request) -> tuple[str | None, ...]:
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    return (bearer, request.headers.get("x-api-key") if request.dialect != "chat" else None)


def _overflow(request: Request, window: int) -> Failure | None:
    prompt, completion = request.tokens, request.max_tokens
    if prompt + completion <= window:
        return None
    if request.dialect == "responses":
        message = "Your input exceeds the context window of this model."
        return Failure(400, message, code="context_length_exceeded")
    if request.dialect == "messages":
        return Failure(400, f"prompt is too long: {prompt + completion} tokens > {window} maximum")
    return Failure(
        400,
        f"This model's maximum context length is {window} tokens. However, you requested "
        f"{prompt + completion} tokens ({prompt} in the messages, {completion} in the "
        "completion). Please reduce the length of the messages or completion.",
    )


def _tools(request: Request) -> Iterator[str]:
    if len(request.tools) < len(request.json.get("tools") or ()):
        yield "Tool names must be unique."
    if not request.messages:
        yield "messages: at least one message is required"


def _chat(request: Request) -> Iterator[str | Failure]:
    body, deepseek = request.json, request.model.startswith("deepseek")
    thinking = deepseek and body.get("thinking", {}).get("type") != "disabled"
    if deepseek and not 1 <= body.get("max_tokens", 1) <= _DEEPSEEK_MAX_TOKENS:
        limits = f"[1, {_DEEPSEEK_MAX_TOKENS}]"
        yield f"Invalid max_tokens value, the valid range of max_tokens is {limits}"
    if thinking and body.get("tool_choice", "auto") not in ("auto", "none"):
        yield "Thinking mode does not support this tool_choice"
    seen: set[str] = set()
    waiting: set[str] = set()
    messages: list[Json] = [*body["messages"], {"role": "end", "content": ""}]
    for index, message in enumerate(messages):
        role, calls = message["role"], message.get("tool_calls") or list[Json]()
        if message.get("content") is None and (deepseek or not calls):
            yield f"Invalid {role} message: content or tool_calls must be set (messages[{index}])"
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                yield (
                    "Messages with role 'tool' must be a response to a preceding message with "
                    "'tool_calls'"
                )
            if deepseek and not isinstance(message["content"], str):
                yield f"messages[{index}]: invalid type: sequence, expected a string"
            waiting.discard(message["tool_call_id"])
        elif waiting:
            yield (
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'. (insufficient tool messages following "
                "tool_calls message)"
            )
        unreasoned = role == "assistant" and message.get("reasoning_content") is None
        if thinking and body.get("tools") and unreasoned:
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        for call in calls:
            if not call["id"] or not call["function"]["name"]:
                yield f"Invalid 'messages[{index}].tool_calls': empty string for an id or a name."
            if call["id"] in seen:
                yield f"Duplicate value for 'tool_call_id' of {call['id']} in message[{index}]"
            if not _is_object(call["function"]["arguments"]):
                yield Failure(500, "Failed to parse tool call arguments as JSON")  # as llama.cpp
            seen.add(call["id"])
            waiting.add(call["id"])


def _messages(request: Request) -> Iterator[str]:
    body = request.json
    if "anthropic-version" not in request.headers:
        yield "anthropic-version: header is required"
    if request.max_tokens < 1:
        yield "max_tokens: Field required"
    if (marks := request.body.count(b'"cache_control":')) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
    thinking: Json = body.get("thinking") or {}
    deepseek = request.path.startswith("/anthropic/")  # it checks no signature, and has no budget
    if thinking.get("type") == "enabled" and not deepseek and thinking["budget_tokens"] < 1024:
        yield "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
    lenient = thinking.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    seen: set[str] = set()
    waiting: set[str] = set()
    position = 1
    for index, message in enumerate(request.messages):
        content = blocks(message["content"])
        if not content:
            yield f"messages.{index}: all messages must have non-empty content"
        thoughtless = message["role"] == "assistant" and all(
            it["type"] != "thinking" for it in content
        )
        if deepseek and thoughtless and body.get("tools") and thinking.get("type") != "disabled":
            yield "The `content[].thinking` in the thinking mode must be passed back to the API."
        for at, block in enumerate(content):
            place, kind = f"messages.{index}.content.{at}", block["type"]
            if kind == "tool_result":
                if block["tool_use_id"] not in waiting or message["role"] != "user":
                    yield (
                        f"{place}: unexpected `tool_use_id` found in `tool_result` blocks: "
                        f"{block['tool_use_id']}. Each `tool_result` block must have a "
                        "corresponding `tool_use` block in the previous message."
                    )
                waiting.discard(block["tool_use_id"])
            elif waiting:
                yield _unanswered(index - 1, waiting)
            if kind == "text" and not block["text"].strip():
                yield f"{place}: text content blocks must be non-empty"
            if kind == "thinking" and not deepseek:
                expected = signature(block["thinking"], request.units[:position])
                if block.get("signature", "").split(".")[0] != expected.split(".")[0]:
                    yield f"{place}: Invalid `signature` in `thinking` block"
                elif block["signature"] != expected and not lenient:
                    yield f"{place}: the `thinking` block is bound to a different conversation."
            if kind == "tool_use":
                yield from _tool_use(place, block, seen)
        if waiting:
            yield _unanswered(index - 1, waiting)
        waiting = {block["id"] for block in content if block["type"] == "tool_use"}
        position += len(content)
    if waiting:
        yield _unanswered(len(request.messages) - 1, waiting)


def _tool_use(place: str, block: Json, seen: set[str]) -> Iterator[str]:
    if not _ID.fullmatch(block["id"]):
        yield f"{place}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    if block["id"] in seen:
        yield f"{place}: `tool_use` ids must be unique"
    if not isinstance(block["input"], dict):
        yield f"{place}.tool_use.input: Input should be a valid dictionary"
    seen.add(block["id"])


def _unanswered(index: int, ids: set[str]) -> str:
    return (
        f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately "
        f"after: {', '.join(sorted(ids))}. Each `tool_use` block must have a corresponding "
        "`tool_result` block in the next message."
    )


def _responses(request: Request) -> Iterator[str | Failure]:
    for index, tool in enumerate(request.json.get("tools") or list[Json]()):
        if tool["type"] == "function" and "name" not in tool:
            yield f"Missing required parameter: 'tools[{index}].name'."
    seen: set[str] = set()
    waiting: set[str] = set()
    for index, item in enumerate(request.messages):
        match item.get("type", "message"):
            case "message" if item.get("content") is None:
                yield f"Invalid type for 'input[{index}].content': got null instead."
            case "function_call":
                if item["call_id"] in seen:
                    yield f"Duplicate item found with id {item['call_id']}."
                if not _is_object(item["arguments"]):
                    yield f"Invalid 'input[{index}].arguments': expected a JSON object."
                seen.add(item["call_id"])
                waiting.add(item["call_id"])
            case "function_call_output":
                if (call_id := item["call_id"]) not in waiting:
                    yield f"No tool call found for function call output with call_id {call_id}."
                waiting.discard(call_id)
            case "reasoning" if item.get("id") and not item.get("encrypted_content"):
                if request.json.get("store") is False:
                    yield Failure(
                        404,
                        f"Item with id '{item['id']}' not found. Items are not persisted when "
                        "`store` is set to false.",
                    )
            case _:
                pass
    for call_id in sorted(waiting):
        yield f"No tool output found for function call {call_id}."


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
