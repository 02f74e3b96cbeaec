"""What holds for every dialect, against the strict model."""

import io
import json
import random
from itertools import pairwise, permutations

import pytest
from PIL import Image as Pictures

from dsh.agent import agent_delta
from dsh.attachments import Attachments
from dsh.commands import Commands
from dsh.core import Context, plugin
from dsh.history import RequestHeader
from dsh.llm import Models, Text
from dsh.request import build_request
from dsh.testing import Call, Failure, Raw, Reply, call
from dsh.testing._streams import Facts, events
from dsh.tools import ToolResult, Tools

MODELS = {
    "chat": "deepseek/deepseek-flash",
    "messages": "anthropic/claude-sonnet-5-6",
    "deepseek-messages": "deepseek-anthropic/deepseek-flash",
    "responses": "openai/gpt-6.2-sol",
}
PATCH = [
    {"id": "llm-retry", "config": {"first_wait": 0}},
    {"id": "llm-openai", "config": {"providers": {"openai": {"api": "responses"}}}},
]


@plugin
def sample_tools(ctx: Context, tools: Tools, attachments: Attachments) -> None:
    @tools.register(ctx, read_only=True)
    async def echo(text: str = "") -> str:
        """Echo."""
        return text

    @tools.register(ctx, read_only=True)
    async def snap() -> ToolResult:
        """Take a picture."""
        Pictures.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
        return ToolResult.of([Text("Here."), attachments.store(file.getvalue())])


@pytest.fixture(params=MODELS)
async def dialect(request, harness):
    await harness.start(sample_tools, patch=PATCH, flags={"--model": MODELS[request.param]})
    return request.param


async def command(harness, line):
    return await harness.get(Commands).run(line, harness.agent, None)


def thinking_step(n):
    return Reply(f"Step {n}.", [call("echo", text=f"r{n}"), call("echo")], f"thought-{n}")


async def test_a_turn_with_reasoning_and_calls_keeps_its_prefix(dialect, harness, model):
    model.script = [thinking_step(1), thinking_step(2), "Done.", "Again."]
    assert (await harness.run("Go.")).answer == "Done."
    await harness.resume()
    assert (await harness.run("More.")).answer == "Again."
    assert model.last.dialect == dialect.removeprefix("deepseek-")
    assert all(new.extends(old) for old, new in pairwise(model.requests))
    assert b"thought-1" in model.last.body
    assert b"thought-2" in model.last.body
    assert [*model.last.results.values()][::2] == ["r1", "r2"]
    usage = harness.agent.progress.reply.usage
    assert usage.prompt_tokens == model.last.tokens
    assert usage.cache_read_tokens > usage.prompt_tokens * 0.7
    assert harness.agent.progress.cost > 0


async def test_the_log_gives_the_same_bytes_again(dialect, harness, model):
    model.script = [thinking_step(1), call("snap"), thinking_step(2), "Done."]
    await harness.run("Go.")
    agent = await harness.resume()
    request = build_request(agent.id, agent.session.latest(RequestHeader), agent.history, None)
    request.messages.pop()
    body = harness.get(Models).provider(agent.ctx, agent.model.provider).encode(request)
    assert body.data == model.last.body
    assert body.digest == harness.events("request/sent")[-1]["data"]["digest"]


@pytest.mark.parametrize("seed", range(4))
async def test_a_stream_may_be_split_at_any_byte(dialect, harness, model, seed):
    pieces = ["你好 ", "\ud83d", "\ude00", ' "quoted"\n']
    reply = Reply(pieces, [Call("echo", {"text": "é😀"}, "c1")], "hm…")

    def split(request):
        body = b": hello\n\n" + b"".join(events(request, reply, Facts("r1", 100, 40, 7)))
        body = body.replace(b"\n", b"\r\n") if seed % 2 else body
        places = range(1, len(body))
        cuts = sorted(random.Random(seed).sample(places, 40)) if seed > 1 else places
        return Raw([body[a:b] for a, b in pairwise([0, *cuts, len(body)])])

    shown = {"text": "", "reasoning": ""}

    @harness.ctx.on(agent_delta)
    def show(delta):
        shown[delta.kind] += delta.text

    model.script = [split, "."]
    await harness.run("Go.")
    said = next(it for it in harness.agent.history.messages if hasattr(it, "calls"))
    assert (said.text, said.reasoning) == ('你好 😀 "quoted"\n', "hm…")
    assert shown == {"text": said.text + ".", "reasoning": "hm…"}
    assert model.last.results == {"c1": "é😀"}
    usage = harness.events("assistant/message")[0]["data"]["usage"]
    assert (usage["cacheReadTokens"], usage["outputTokens"]) == (40, 7)


async def test_a_broken_stream_is_retried_and_runs_no_call(dialect, harness, model):
    half = {"text": "half", "calls": [call("echo")]}
    failures = [Reply(**half, cut=-1), Reply(**half, error="busy"), Failure(529), Failure(429)]
    model.script = [*failures, "Done."]
    assert (await harness.run("Go.")).answer == "Done."
    assert not harness.events("tool/call")
    assert len({it.body for it in model.requests}) == 1


async def test_odd_replies_leave_a_history_that_is_accepted(dialect, harness, model):
    odd = [Call("echo", "{oops"), Call("echo", id="functions.echo:0"), Call("echo", id="x" * 90)]
    model.script = [Reply(reasoning="only"), Reply(" ", odd), Reply("cut ", finish="length"), "end"]
    assert (await harness.run("Go.")).answer == "cut end"
    assert len(model.last.results) == 3
    model.script = [Reply("no", finish="content_filter")]
    assert "content filter" in (await harness.run("Go.")).reason.message


async def test_a_tools_image_reaches_the_model(dialect, harness, model):
    model.script = [Reply(calls=[call("snap"), call("echo")]), "Black."]
    await harness.run("Look.")
    assert model.last.body.count(b"iVBORw0KGgo") == 1


async def test_an_overflow_is_compacted_and_thinking_goes_on(dialect, harness, model):
    steps = iter(range(30))

    def respond(request):
        if "replaced by your summary" in request.user_texts[-1]:
            return "Summary."
        if (n := next(steps, None)) is None:
            return "Done."
        return Reply(calls=[call("echo", text=f"{n} " * 600)], reasoning=f"thought-{n}.")

    model.script, model.context_window = respond, 16_000
    assert (await harness.run("Go.")).answer == "Done."
    assert harness.events("history/edit")
    assert all("context" in it or "too long" in it for it in model.take_refusals())
    assert any(b"<summary>" in it.body and b"thought-" in it.body for it in model.requests)


async def test_a_change_of_tools_leaves_no_stale_signature(dialect, harness, model):
    model.script = [thinking_step(1), "One.", thinking_step(2), "Two."]
    await harness.run("Go.")
    harness.get(Tools).restrict(harness.ctx, "fewer", lambda tool: tool.name != "snap")
    assert (await harness.run("More.")).answer == "Two."
    assert b"thought-2" in model.last.body
    assert (b"thought-1" in model.last.body) == (dialect != "messages")


@pytest.mark.parametrize(("first", "second"), [*permutations(MODELS.values(), 2)])
async def test_the_model_can_change_and_change_back(harness, model, first, second):
    await harness.start(sample_tools, patch=PATCH)
    model.script = [it for n in range(3) for it in (thinking_step(n), f"Answer {n}.")]
    for n, name in enumerate((first, second, first)):
        await command(harness, f"/model {name}")
        assert (await harness.run("Go.")).answer == f"Answer {n}."
    assert len(model.last.results) == 6
    crossing = json.dumps(model.requests[2].json)
    assert "sealed-" not in crossing
    assert "prefix" not in crossing


async def test_messages_marks_the_prompt_and_the_ends_of_two_requests(harness, model):
    await harness.start(sample_tools, flags={"--model": MODELS["messages"]})
    model.script = [thinking_step(1), thinking_step(2), "Done."]
    await harness.run("Go.")

    def marked(request):
        return [
            at for at, it in enumerate(request.messages) if "cache_control" in it["content"][-1]
        ]

    before = model.requests[-2]
    assert marked(model.last) == [len(before.messages) - 1, len(model.last.messages) - 1]
    assert "cache_control" in model.last.json["system"][0]
