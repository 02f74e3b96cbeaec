"""The ready-made providers, their quirks, and where keys go."""

import calendar
import time

import pytest

from dsh.commands import Commands
from dsh.llm import ModelChoice, Models, Request, Text, UserMessage
from dsh.testing import Failure, Reply, call

KEYS = ("DEEPSEEK", "OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER")


def pointed_at(model, name, **more):
    row = "llm-anthropic" if name in ("anthropic", "mine-messages") else "llm-openai"
    return [{"id": row, "config": {"providers": {name: {"base_url": model.url, **more}}}}]


@pytest.fixture
def keys(as_user, model, monkeypatch):
    model.key = None
    for name in KEYS:
        monkeypatch.setenv(f"{name}_API_KEY", f"key-of-{name}")
    monkeypatch.setenv("OPENAI_ORG_ID", "key-of-the-organisation")


@pytest.mark.parametrize(
    "name", ["openai", "anthropic", "gemini", "ollama", "mine", "mine-messages"]
)
async def test_a_key_does_not_go_to_another_address(harness, model, keys, name):
    await harness.start(patch=pointed_at(model, name), flags={"--model": f"{name}/any"})
    model.script = ["Hi."]
    assert (await harness.run("Hi.")).succeeded
    assert "key-of" not in str(model.last.headers)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("openai", "Bearer key-of-OPENAI"),
        ("anthropic", "key-of-ANTHROPIC"),
        ("deepseek-anthropic", "key-of-DEEPSEEK"),
        ("deepseek-official", "Bearer key-of-DEEPSEEK"),
    ],
)
async def test_each_provider_gets_its_own_key_alone(harness, model, keys, name, header):
    await harness.start(flags={"--model": name})
    model.script = ["Hi."]
    assert (await harness.run("Hi.")).succeeded
    assert [it for it in model.last.headers.values() if "key-of" in it] == [header]


@pytest.mark.parametrize(
    ("name", "effort", "fields"),
    [
        ("gemini/g", "off", {"reasoning_effort": "low"}),
        ("ollama/q", "off", {"reasoning_effort": "none"}),
        ("vllm/q", "off", {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}),
        (
            "openrouter/anthropic/claude",
            "high",
            {"reasoning": {"effort": "high"}, "cache_control": {"type": "ephemeral"}},
        ),
        ("anthropic/claude-opus-5-6", "off", {"output_config": {"effort": "low"}}),
        (
            "anthropic/claude-haiku-4-5-20251001",
            "low",
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
    ],
)
async def test_effort_is_said_in_each_servers_words(harness, model, keys, name, effort, fields):
    patch = pointed_at(model, name.partition("/")[0])
    await harness.start(patch=patch, flags={"--model": name, "--effort": effort})
    model.script = ["Hi."]
    await harness.run("Hi.")
    assert {key: model.last.json.get(key) for key in fields} == fields
    assert model.last.model == name.partition("/")[2]


async def test_gemini_gets_a_stand_in_signature_for_another_models_calls(harness, model, keys):
    await harness.start(patch=pointed_at(model, "gemini"))
    model.script = [call("get_goal"), "One.", "Two."]
    await harness.run("Go.")
    await harness.get(Commands).run("/model gemini", harness.agent, None)
    await harness.run("More.")
    assert b'{"google":{"thought_signature":"skip_thought_signature_validator"}}' in model.last.body


async def test_a_prompt_that_ollama_cuts_is_no_success(harness, model, keys):
    await harness.start(patch=pointed_at(model, "ollama"), flags={"--model": "ollama/q"})
    model.script = lambda _: Reply("Made up.", prompt_tokens=4096)
    outcome = await harness.run("word " * 20_000)
    assert not outcome.succeeded
    assert "OLLAMA_CONTEXT_LENGTH" in outcome.reason.message


async def test_openai_itself_is_asked_in_responses(harness, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    await harness.start()
    request = Request(ModelChoice("openai", "gpt-6.2-sol", "off"), "", [UserMessage((Text("x"),))])
    body = harness.get(Models).provider(harness.ctx, "openai").encode(request).data
    assert b'"store":false' in body
    assert b'"reasoning":{"effort":"low"}' in body


@pytest.mark.parametrize(
    ("failure", "window"),
    [
        ("prompt is too long: 250123 tokens > 200000 maximum", "200,000"),
        ("input length and `max_tokens` exceed context limit: 9 + 128000 > 100000", "100,000"),
        ("request (5 tokens) exceeds the available context size (90000 tokens)", "90,000"),
        ("The input token count exceeds the maximum number of tokens allowed (80000).", "80,000"),
    ],
)
async def test_the_window_is_read_from_each_servers_refusal(harness, model, failure, window):
    model.script = [Failure(400, failure), "Hi."]
    assert (await harness.run("Hi.")).succeeded
    assert f"a window of {window} tokens" in harness.events("notice")[0]["data"]["text"]


@pytest.mark.parametrize(("day", "hour", "price"), [(4, 2, 0.3), (4, 5, 0.15), (2, 2, 0.15)])
async def test_deepseek_costs_half_off_peak(harness, monkeypatch, day, hour, price):
    await harness.start()
    moment = time.gmtime(calendar.timegm((2027, 1, day, hour, 30, 0)))  # the 4th is a Monday
    monkeypatch.setattr(time, "gmtime", lambda *_: moment)
    assert harness.get(Models).info(harness.ctx, harness.agent.model).price.input == price


def test_the_originals_provider_id_and_base_url_work(cli, model, user):
    choice = {"provider": "deepseek-official", "model": "deepseek-v4-pro"}
    user.write_patch([{"id": "agent-default-model", "config": choice}])
    model.script = ["Hi."]
    assert cli.headless("Hi.", env={"DEEPSEEK_BASE_URL": f"{model.url}/anthropic"}).code == 0
    assert (model.last.path, model.last.model) == ("/anthropic/v1/messages", "deepseek-v4-pro")


def test_the_default_start_imports_no_other_codec_and_no_sdk(cli, model):
    model.script = ["Hi."]
    imported = cli.headless("Hi.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "dsh.wire._chat_stream" in imported
    for module in (
        "_messages_request",
        "_responses_request",
        "openai.types",
        "PIL",
        "opentelemetry",
    ):
        assert module not in imported


@pytest.mark.parametrize(
    ("server", "message"),
    [({}, "needs a base_url"), ({"base_url": "http://x", "api": "messages"}, "llm-anthropic")],
)
def test_a_mistake_in_a_provider_is_named(cli, user, server, message):
    user.write_patch([{"id": "llm-openai", "config": {"providers": {"mine": server}}}])
    result = cli.headless("--model", "mine/x", "Hi.")
    assert result.code == 2
    assert message in result.stderr


async def test_a_cut_reply_is_no_answer_when_its_sequel_is_empty(harness, model):
    model.script = [Reply("Half of", finish="length"), Reply(reasoning="hm"), "The whole."]
    assert (await harness.run("Go.")).answer == "The whole."


@pytest.mark.parametrize("name", ["deepseek", "openai"])
async def test_a_login_in_the_url_beside_a_key_is_refused(harness, model, keys, monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", model.url.replace("//", "//me:s3cret@"))
    await harness.start(flags={"--model": f"{name}/any"})
    message = (await harness.run("Hi.")).reason.message
    assert "holds a login" in message
    assert "s3cret" not in message
