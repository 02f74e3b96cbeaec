"""What models and servers get wrong, through each Chat Completions provider."""

import json
import os

import pytest

from dsh.history import ModelSelected
from dsh.llm import ModelChoice
from dsh.testing import Call, Failure, Hold, Raw, Reply, call, eventually
from dsh.tools import Tools


@pytest.fixture(params=["deepseek/deepseek-flash", "local/any"])
async def ran(request, harness, model):
    """The arguments with which the tool `note` has run."""
    local = {"base_url": model.url, "api_key_env": "OPENAI_API_KEY", "idle_timeout": 30}
    patch = [
        {"id": "llm-retry", "config": {"first_wait": 0.001}},
        {"id": "llm-openai", "config": {"providers": {"local": local}}},
    ]
    await harness.start(patch=patch, flags={"--model": request.param})
    texts = []

    @harness.get(Tools).register(harness.ctx)
    async def note(text: str = "") -> str:
        texts.append(text)
        return os.fsdecode(b"bad \xff name")

    return texts


def stream(*deltas, finish="stop"):
    choices = [*({"delta": it} for it in deltas), {"delta": {}, "finish_reason": finish}]
    events = [json.dumps({"choices": [choice]}) for choice in choices]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def assistants(request):
    return [message for message in request.messages if message["role"] == "assistant"]


A, B = '{"text":"a"}', '{"text":"b"}'
SPLITS = {
    "interleaved": [
        fragment(A[:4], "note", index=0, id="x"),
        fragment(B[:4], "note", index=1, id="y"),
        fragment(A[4:], index=0),
        fragment(B[4:], index=1),
    ],
    "no index": [fragment(A[:4], "note", id="x"), fragment(A[4:]), fragment(B, "note", id="y")],
    "all index 0": [fragment(A, "note", index=0, id="x"), fragment(B, "note", index=0, id="y")],
    "no index or id": [fragment(A, "note"), fragment(B, "note")],
    "repeated head": [
        fragment(A[:4], "note", index=0, id="x"),
        fragment(A[4:], "note", index=0, id="x"),
        fragment(B, "note", index=1, id="x"),
    ],
    "objects": [fragment(json.loads(it), "note", index=n) for n, it in enumerate((A, B))],
    "name in parts": [
        fragment("", "no", index=0, id="x"),
        fragment(A, "te", index=0),
        fragment(B, "note", index=1, id="y"),
    ],
}


@pytest.mark.parametrize("split", SPLITS)
async def test_call_fragments_merge_however_they_are_split(ran, harness, model, split):
    model.script = [Raw(stream(*SPLITS[split])), "done"]
    assert (await harness.run("go")).succeeded
    assert ran == ["a", "b"]


async def test_events_may_break_at_any_byte_and_any_character(ran, harness, model):
    halves = stream({"content": "\ud83d"}, {"content": "\ude00 \ud83d"}, {"content": " END"})
    body = b": keep-alive\n\n" + halves.replace(b"END", "你".encode() + b"\xff")
    model.script = [Raw([bytes([it]) for it in body.replace(b"\n", b"\r\n")]), call("note"), "ok"]
    assert (await harness.run("go \udc80")).answer == "😀 \ufffd 你\ufffd"
    assert (await harness.run("again")).succeeded
    assert model.last.last_result == "bad \ufffd name"


async def test_ids_are_made_unique_and_a_nameless_call_is_dropped(ran, harness, model):
    calls = [Call("note", id="same"), Call("note", id="same"), Call("note", id=""), Call("")]
    model.script = [Reply(calls=calls), Reply(calls=calls), "done"]
    assert (await harness.run("go")).succeeded
    assert len(model.last.results) == len(ran) == 6


@pytest.mark.parametrize("arguments", ['{"text": "a"', "[1]", '{"text": "\\ud83d"}', "[" * 9999])
async def test_invalid_arguments_are_not_run_and_not_sent_back(ran, harness, model, arguments):
    model.script = [Call("note", arguments), "done"]
    assert (await harness.run("go")).succeeded
    assert "nothing was run" in model.last.last_result
    assert ran == []


async def test_a_call_that_the_limit_cut_before_its_arguments_is_not_run(ran, harness, model):
    model.script = [Reply(calls=[Call("note", "")], finish="length"), "done"]
    assert (await harness.run("go")).succeeded
    assert ran == []


async def test_reasoning_and_opaque_data_go_back_after_resume_and_fork(ran, harness, model):
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    details = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "d"}]}
    deltas = [{"reasoning_content": "hm"}, details, fragment(A, "note", id="x", **signed)]
    model.script = [Raw(stream(*deltas)), Reply("one", reasoning="so"), "two", "three"]
    await harness.run("go")
    before = model.last
    session = (await harness.resume()).session
    await harness.run("again")
    assert model.last.extends(before)
    await harness.new_agent(fork=(session, len(session)))
    await harness.run("forked")
    first, second, _ = assistants(model.last)
    assert (first["reasoning_content"], second["reasoning_content"]) == ("hm", "so")
    assert signed.items() <= first["tool_calls"][0].items()
    assert details.items() <= first.items()


async def test_a_change_of_model_gives_a_history_that_the_next_accepts(ran, harness, model):
    model.script = [call("note"), "one", "two"]
    await harness.run("go")
    harness.agent.session.append(ModelSelected(ModelChoice("deepseek", "deepseek-v4-pro")))
    assert (await harness.run("again")).answer == "two"
    assert harness.agent.progress.usage.prompt_tokens == sum(it.tokens for it in model.requests)


async def test_passing_failures_are_retried_visibly_and_run_no_call(ran, harness, model):
    whole = {"text": "half", "calls": [call("note")]}
    model.script = [
        Reply(**whole, cut=-1),
        Reply(**whole, error="overloaded"),
        Reply(**whole, finish="insufficient_system_resource"),
        Raw(stream(fragment(A, "note")).removesuffix(b"data: [DONE]\n\n")),
        Raw(b"<html>Bad gateway</html>", 502, "text/html"),
        "done",
    ]
    assert (await harness.run("go")).answer == "done"
    assert (ran, len({request.body for request in model.requests})) == ([], 1)
    assert sum("Retry" in it["data"]["text"] for it in harness.events("notice")) == 5


async def test_retries_are_bounded(ran, harness, model):
    model.script = lambda _: Failure(503, "busy")
    assert "HTTP 503: busy" in (await harness.run("go")).reason.message
    assert len(model.requests) == 6


async def test_a_long_retry_after_is_shown_and_waited_for(ran, harness, model):
    model.script = [Failure(429, headers={"retry-after": "3600"})]
    harness.agent.followup("go")
    (notice,) = await eventually(lambda: harness.events("notice"))
    assert "in 3600" in notice["data"]["text"]
    assert harness.agent.phase == "running"


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        (Failure(401, "bad key sk-scripted-model-key"), "bad key [key]. Check the API key"),
        (Failure(402), "Add credit"),
        (Failure(429, code="insufficient_quota"), "Add credit"),
        (Failure(404), "Check the base URL"),
        (Raw(b"<html>Log in</html>", content_type="text/html"), "Check the base URL"),
    ],
)
async def test_lasting_failures_are_not_retried(ran, harness, model, failure, remedy):
    model.script = [failure]
    assert remedy in (await harness.run("go")).reason.message


async def test_a_stalled_stream_is_given_up(harness, model):
    patch = """
        - {id: llm-deepseek, config: {idle_timeout: 0.1}}
        - {id: llm-retry, config: {retries: 0}}
    """
    await harness.start(patch=patch)
    model.script = [Reply("never", hold=Hold(after=1))]
    assert "nothing came for 0.1 s" in (await harness.run("go")).reason.message


@pytest.mark.parametrize(
    "bad", [Reply(reasoning="hm"), Reply(" \n"), Reply('<tool_call>{"name": "note"}</tool_call>')]
)
async def test_a_reply_that_is_no_answer_is_asked_for_again_a_few_times(ran, harness, model, bad):
    model.script = [bad, "done"]
    assert (await harness.run("go")).answer == "done"
    model.script = [bad] * 4
    assert (await harness.run("go")).reason.kind == "error"


async def test_a_reply_cut_at_the_limit_is_continued(ran, harness, model):
    model.script = [Reply("first ", finish="length"), "second"]
    assert (await harness.run("go")).answer == "first second"
    model.script = [Reply("more", finish="length")] * 4
    assert (await harness.run("go")).reason.kind == "max-tokens"
    model.script = [Reply("some", finish="content_filter")]
    assert not (await harness.run("go")).succeeded


@pytest.mark.parametrize(
    ("flags", "thinking", "effort"),
    [
        ({}, "enabled", "high"),
        ({"--effort": "max"}, "enabled", "max"),
        ({"--effort": "off"}, "disabled", None),
    ],
)
async def test_deepseek_sends_effort_and_reads_cache_usage(harness, model, flags, thinking, effort):
    await harness.start(flags=flags)
    model.script = [call("glob", pattern="*"), "done"]
    await harness.run("go")
    sent = model.last.json
    assert (sent["model"], sent["thinking"]["type"]) == ("deepseek-flash", thinking)
    assert sent.get("reasoning_effort") == effort
    usage = harness.agent.progress.reply.usage
    assert usage.cache_read_tokens > usage.input_tokens


async def test_a_thought_in_pieces_goes_back_whole_with_its_signature(ran, harness, model):
    thought = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "data": it, "index": 0} for it in "ab"]
    pieces = [
        {**thought, "text": "Let", "signature": ""},
        {**thought, "text": " me.", "signature": None},
        {**thought, "signature": "s1"},
        {**thought, "text": "Again.", "signature": "s2"},
        *sealed,
    ]
    deltas = [{"reasoning_details": [it]} for it in pieces]
    model.script = [Raw(stream(*deltas, fragment(A, "note", id="x"))), "done"]
    await harness.run("go")
    assert assistants(model.last)[0]["reasoning_details"] == [
        {**thought, "text": "Let me.", "signature": "s1"},
        {**thought, "text": "Again.", "signature": "s2"},
        *sealed,
    ]
