"""The codecs against the vendors' own SDKs: their types for requests, their models for events."""

import json
import pprint
import sys
from importlib.metadata import version

import pytest

from dsh.testing import Call, Raw, Reply, call

pytestmark = pytest.mark.counterpart
PIXEL = (
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63606060000000040001f61738550000000049454e44ae426082"
)
RESPONSES = [{"id": "llm-openai", "config": {"providers": {"openai": {"api": "responses"}}}}]
CLAUDE, GPT = "anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol"
PARAMETERS = {
    "messages": "anthropic.types.message_create_params import MessageCreateParamsStreaming",
    "responses": "openai.types.responses.response_create_params "
    "import ResponseCreateParamsStreaming",
    "chat": "openai.types.chat.completion_create_params import CompletionCreateParamsStreaming",
}


@pytest.fixture(scope="module")
def python(install):
    return install.venv("anthropic==2.25.*", f"openai=={version('openai')}") / "bin/python"


@pytest.mark.parametrize(
    ("name", "patch"),
    [(CLAUDE, []), ("anthropic/claude-haiku-4-5", []), (GPT, RESPONSES), (GPT, [])],
)
async def test_requests_have_the_sdks_types(python, install, harness, model, user, name, patch):
    user.write("a.png", bytes.fromhex(PIXEL))
    calls = [call("read_image", file_path="a.png"), Call("read", "{oops")]
    thought = "hm" if patch or name != GPT else ""  # OpenAI's Chat Completions has no reasoning
    model.script = ["Another model's.", Reply("Looking.", calls, thought), "Done."]
    await harness.run("Hi.")
    session = harness.agent.id
    flags = {"--model": name, "--effort": "low", "--image": (user.workspace / "a.png",)}
    await harness.start(patch=patch, flags=flags, agent=False)
    assert (await (await harness.resume(session)).run("Look.")).succeeded
    assert model.last.body.count(b"iVBORw0KGgo") == 2

    def check(body):
        source = f"from {PARAMETERS[model.last.dialect]} as P\nx: P = {pprint.pformat(body)}\n"
        file = user.write(user.folder / "check/body.py", source.encode())
        command = (sys.executable, "-m", "pyright", "--pythonpath", python, file)
        return install.run(*command, cwd=file.parent)

    assert "0 errors" in check(model.last.json)
    with pytest.raises(pytest.fail.Exception, match="invented"):
        check(model.last.json | {"invented": 1})


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": it} for it in deltas)
    yield {"type": "content_block_stop", "index": index}


COUNTS = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5}
OPENING = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {**OPENING, "usage": {**COUNTS, "output_tokens": 1}}},
    *block(0, {"type": "redacted_thinking", "data": "SEALED"}),
    *block(
        1,
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "hm"},
        {"type": "signature_delta", "signature": "SIGNED"},
    ),
    *block(2, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking."}),
    *block(3, {"type": "tool_use", "id": "c1", "name": "get_goal", "input": {}}),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {
            "output_tokens": 9,
            "input_tokens": None,
            "output_tokens_details": {"thinking_tokens": 4},
        },
    },
    {"type": "message_stop"},
]
ITEMS = [
    {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "hm"}],
        "encrypted_content": "SEALED",
    },
    {
        "type": "message",
        "id": "SIGNED",
        "role": "assistant",
        "status": "completed",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "Looking.", "annotations": []}],
    },
    {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "get_goal", "arguments": "{}"},
]
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 5},
    "output_tokens": 9,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 109,
}
RESPONSE = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": ITEMS}
RESPONSE |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": USAGE}
RESPONSE_EVENTS = [
    *(
        {"type": "response.output_item.done", "output_index": n, "sequence_number": n, "item": it}
        for n, it in enumerate(ITEMS)
    ),
    {"type": "response.completed", "sequence_number": 3, "response": RESPONSE},
]


@pytest.mark.parametrize(
    ("name", "events", "kind"),
    [
        (CLAUDE, MESSAGE_EVENTS, "anthropic.types import RawMessageStreamEvent"),
        (GPT, RESPONSE_EVENTS, "openai.types.responses import ResponseStreamEvent"),
    ],
    ids=["messages", "responses"],
)
async def test_events_that_the_sdks_take_are_read(
    python, install, harness, model, name, events, kind
):
    script = f"import sys, pydantic; from {kind} as E\n"
    script += "pydantic.TypeAdapter(list[E]).validate_json(sys.stdin.read())"
    install.run(python, "-c", script, input=json.dumps(events))
    model.strict = False  # it did not sign these
    model.script = [Raw([f"data: {json.dumps(it)}\n\n".encode() for it in events]), "Done."]
    await harness.start(patch=RESPONSES, flags={"--model": name})
    assert (await harness.run("Go.")).succeeded
    assert harness.events("assistant/message")[0]["data"]["usage"] == {
        "inputTokens": 5,
        "outputTokens": 9,
        "cacheReadTokens": 90,
        "cacheWriteTokens": 5,
        "reasoningTokens": 4,
    }
    assert list(model.last.results) == ["c1"]
    assert model.last.body.index(b"SEALED") < model.last.body.index(b"SIGNED")
    assert (b'"phase":"commentary"' in model.last.body) == (name == GPT)
