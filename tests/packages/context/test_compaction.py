import json
from itertools import pairwise

import pytest

from dsh.commands import Commands
from dsh.core import Context, plugin
from dsh.testing import Failure, Reply, call
from dsh.tools import Tools

WINDOW = 24_000


@plugin
def filler(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx, read_only=True)
    async def fill(n: int, size: int = 3000) -> str:
        """Give text."""
        return f"start-{n} " + "x" * size + f" end-{n}"


def window(tokens=WINDOW):
    models = {"deepseek-flash": {"context_window": tokens}}
    return [{"id": "llm-deepseek", "config": {"models": models}}]


def is_summary_request(request):
    return "replaced by your summary" in request.user_texts[-1]


def scripted(model, answers, summary="THE SUMMARY"):
    """Answers steps from the list. Returns the lists of steps and of requests for a summary."""
    answers, steps, summaries = iter(answers), [], []

    def respond(request):
        if is_summary_request(request):
            summaries.append(request)
            return summary(request) if callable(summary) else summary
        if not request.tools:
            return "A title"
        steps.append(request)
        return next(answers)

    model.script, model.aside_script = respond, None
    return steps, summaries


def edits(harness):
    return [event["data"]["reason"] for event in harness.events("history/edit")]


async def compact(harness, words=""):
    return await harness.get(Commands).run(f"/compact {words}", harness.agent, None)


async def test_a_long_task_keeps_its_task_todos_and_instructions(harness, model, user):
    user.write("AGENTS.md", "Always use tabs.")
    todo = call("todo_write", todos=[{"content": "port the parser", "status": "in_progress"}])
    fills = (Reply(calls=[call("fill", n=n), call("fill", n=-n - 1)]) for n in range(25))
    steps, summaries = scripted(model, ["Noted.", todo, *fills, "Done."])
    model.context_window = WINDOW
    await harness.start(filler, patch=window())
    await harness.run("Never touch vendor/.")
    assert (await harness.run("Port the project.")).answer == "Done."

    assert len(summaries) >= 2
    assert set(edits(harness)) == {"compaction"}
    final = "\n".join(steps[-1].user_texts)
    for kept in (
        "Never touch vendor/.",
        "Port the project.",
        "port the parser",
        "Always use tabs.",
    ):
        assert final.count(kept) == 1
    assert final.count("THE SUMMARY") == 1
    assert "end-24" in "".join(steps[-1].results.values())
    breaks = sum(not new.extends(old) for old, new in pairwise(steps))
    assert breaks == len(summaries)
    assert len(harness.events("tool/result")) == 51
    assert [it["data"]["purpose"] for it in harness.events("request/usage")].count(
        "compaction"
    ) == len(summaries)

    before = harness.agent.history.messages
    assert (await harness.resume()).history.messages == before


async def test_the_request_for_a_summary_is_mostly_cached(harness, model):
    scripted(model, [*(call("fill", n=n) for n in range(25)), "Done."])
    await harness.start(filler, patch=window())
    await harness.run("Go.")
    sides = [it["data"] for it in harness.events("request/usage")]
    usage = next(it["usage"] for it in sides if it["purpose"] == "compaction")
    assert usage["cacheReadTokens"] > 5 * usage["inputTokens"]


async def test_pruning_comes_first_and_costs_no_request(harness, model):
    steps, summaries = scripted(model, [*(call("fill", n=n, size=45_000) for n in range(6)), "Ok."])
    model.context_window = 64_000
    await harness.start(filler, patch=window(64_000))
    assert (await harness.run("Go.")).succeeded
    assert (edits(harness), summaries) == (["pruning"], [])
    first, *_, last = steps[-1].results.values()
    assert first.startswith("start-0")
    assert first.endswith("end-0")
    assert len(first) < 5300
    assert len(last) > 45_000


async def test_a_smaller_window_than_configured_is_learned(harness, model):
    steps, _ = scripted(model, [*(call("fill", n=n) for n in range(40)), "Done."])
    model.context_window = WINDOW
    await harness.start(filler)
    assert (await harness.run("Go.")).succeeded
    assert len(model.take_refusals()) == 1  # for its max_tokens
    assert all(it.tokens + it.max_tokens <= WINDOW for it in steps)
    assert "compaction" in edits(harness)


async def test_an_overflow_that_names_no_window_compacts(harness, model):
    overflow = Failure(400, "Your input exceeds the context window of this model.")
    fills = [call("fill", n=n) for n in range(8)]
    steps, _ = scripted(model, [*fills, overflow, "Done."])
    await harness.start(filler)
    assert (await harness.run("Go.")).succeeded
    assert steps[-1].tokens < steps[-2].tokens - 3000
    assert any("Working folder" in text for text in steps[-1].user_texts)


async def test_endless_overflows_end_the_turn_with_a_reason(harness, model):
    overflow = Failure(400, "prompt is too long")
    steps, _ = scripted(model, [*(call("fill", n=n) for n in range(8)), *[overflow] * 50])
    await harness.start(filler)
    outcome = await harness.run("Go.")
    assert "Compaction cannot free more" in outcome.reason.message
    assert len(steps) < 14


async def test_a_history_far_over_the_window_is_summarised_in_pieces(harness, model):
    fills = (call("fill", n=n, size=7000) for n in range(30))
    answers = [*fills, "First.", "Second."]
    _, summaries = scripted(model, answers, lambda request: f"PIECE-{len(summaries)}")
    await harness.start(filler)
    await harness.run("Go.")
    session = harness.agent.id
    model.context_window = WINDOW
    await harness.start(filler, patch=window(), agent=False)
    await harness.resume(session)
    assert (await harness.run("Again.")).answer == "Second."
    assert len(summaries) > 3
    assert "PIECE-1" in summaries[1].user_texts[0]
    seen = "".join(it.user_texts[0] for it in summaries)
    assert all(f"start-{n} " in seen for n in range(27))


async def test_results_that_overfill_the_window_at_once(harness, model):
    many = Reply(calls=[call("fill", n=n, size=7000) for n in range(30)])
    scripted(model, [call("fill", n=-1, size=90_000), many, "Done."])
    model.context_window = WINDOW
    await harness.start(filler, patch=window())
    assert (await harness.run("Go.")).succeeded


async def test_a_task_too_long_for_the_window_is_refused_and_the_session_goes_on(harness, model):
    steps, _ = scripted(model, ["Fine."])
    model.context_window = WINDOW
    await harness.start(patch=window())
    outcome = await harness.run("word " * 30_000)
    assert "Put long input in a file" in outcome.reason.message
    assert model.take_refusals()
    assert (await harness.run("Then just say fine.")).answer == "Fine."
    assert steps[-1].user_texts[-1] == "Then just say fine."


async def test_a_prompt_that_fills_the_window_is_not_compacted_at_every_step(harness, model, user):
    user.write("AGENTS.md", "rule " * 13_000)
    _, summaries = scripted(model, [*(call("fill", n=n, size=10) for n in range(15)), "Done."])
    await harness.start(filler, patch=window())
    assert (await harness.run("Go.")).succeeded
    assert not summaries


@pytest.mark.parametrize(
    "bad", [call("fill", n=0), Reply(reasoning="hm"), Failure(503), Failure(400)]
)
async def test_a_bad_summary_is_asked_for_again(harness, model, bad):
    tries = iter([bad, "GOOD"])
    steps, _ = scripted(model, ["One.", "Two."], lambda _: next(tries))
    await harness.start(filler, patch=[{"id": "llm-retry", "config": {"first_wait": 0}}])
    await harness.run("Go.")
    await compact(harness)
    await harness.run("More.")
    assert any("GOOD" in text for text in steps[-1].user_texts)


async def test_a_failed_compaction_loses_nothing(harness, model):
    scripted(model, ["One."], Reply(""))
    await harness.run("Go.")
    before = list(harness.agent.history.messages)
    with pytest.raises(Exception, match="wrote no summary"):
        await compact(harness)
    assert harness.agent.history.messages == before
    assert harness.agent.phase == "idle"


async def test_the_command_takes_a_focus(harness, model):
    steps, summaries = scripted(model, [call("fill", n=1), "One.", "Two."])
    await harness.start(filler)
    assert await compact(harness) == "There is nothing to compact yet."
    await harness.run("Go.")
    await compact(harness, "keep the API notes")
    await harness.run("More.")
    assert "keep the API notes" in summaries[0].user_texts[-1]
    assert "start-1" not in json.dumps(steps[-1].json)
    types = [it["type"] for it in harness.events()]
    assert types.index("compaction/start") < types.index("history/edit")
    assert types.index("history/edit") < types.index("compaction/end")
