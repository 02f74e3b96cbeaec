import pytest

from dsh.core import ConfigError
from dsh.history import ToolCalled, ToolReturned
from dsh.llm import Text, ToolMessage
from dsh.screen import missing_key, provider_options, set_up, status_of, summarize
from dsh.testing import Reply

DIFF = "--- a\n+++ b\n@@ -1,2 +1,3 @@\n--- a rule\n+one\n+++two\n same\n"


@pytest.mark.parametrize(
    ("text", "is_error", "meta", "state", "outcome"),
    [
        ("a\nb\nc\n", False, None, "done", "3 lines"),
        ("Done.", False, None, "done", "Done."),
        ("Edited.", False, {"diff": DIFF}, "done", "+2 -1"),
        ("no\n[exit code 2]", False, {"exitCode": 2}, "failed", "exit code 2"),
        (
            "out\n[Stopped at the limit.]",
            True,
            {"exitCode": -15},
            "failed",
            "Stopped at the limit.",
        ),
        ("Error: no such file.\nMore.", True, None, "failed", "no such file."),
        ("odd", False, {"diff": 3}, "done", "odd"),
    ],
)
def test_a_result_in_a_few_words(text, is_error, meta, state, outcome):
    result = ToolReturned(ToolMessage("1", "tool", (Text(text),), is_error), meta)
    summary = summarize(ToolCalled("1", "tool", "{}", "a.py"), result)
    assert (summary.title, summary.state, summary.outcome) == ("a.py", state, outcome)


async def test_status_has_context_cache_hits_and_the_configured_price(harness, model):
    prices = {"deepseek-flash": {"input_price": 1.0, "output_price": 2.0}}
    await harness.start(patch=[{"id": "llm-deepseek", "config": {"models": prices}}])
    assert status_of(harness.agent).figures() == []
    model.script = [Reply("ok", prompt_tokens=200_000, output_tokens=50_000)]
    await harness.run("go")
    status = status_of(harness.agent)
    assert (status.model, status.mode) == ("deepseek/deepseek-flash", "workspace-write")
    assert status.figures() == ["context 250k (25%)", "cache 0%", "$0.30"]


async def test_set_up_stores_the_key_and_the_default_model(harness, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    await harness.start()
    ctx, home = harness.ctx, harness.user.dsh_home
    assert missing_key(ctx) == "DEEPSEEK_API_KEY"
    ready = {it.name: it.has_key for it in provider_options(ctx)}
    assert (ready["openai"], ready["ollama"]) == (False, True)
    for wrong in (("openrouter", "", "sk-1"), ("openai", "gpt", ""), ("openai", "gpt", "a b")):
        with pytest.raises(ConfigError):
            set_up(ctx, *wrong)
    assert not list(home.glob("*.yml"))

    set_up(ctx, "openai", "gpt", " sk-1\n", harness.agent)
    assert str(harness.agent.model) == "openai/gpt"
    assert (home / "credentials.yml").stat().st_mode & 0o777 == 0o600
    await harness.start()
    assert (str(harness.agent.model), missing_key(harness.ctx)) == ("openai/gpt", None)
