import pytest

from dsh.approval import DENY, ONCE, Decision, approval_request
from dsh.creator import _trial
from dsh.testing import call

SHOUT = '''
from dsh.core import Context, plugin
from dsh.tools import Tools

@plugin
def shout(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx)
    async def shout(text: str) -> str:
        """Shout."""
        return text.upper()
'''
TEST = """
async def test_shouts(harness):
    assert (await harness.call("shout", text="a")).text == "A"
"""
LOOP = """
from dsh.agent import Agent, Loop, begin_step, end_step
from dsh.core import plugin
from dsh.request import Requests
from dsh.tools import Tools

@plugin
def mine(requests: Requests, tools: Tools) -> Loop:
    class Mine:
        async def step(self, agent: Agent) -> None:
            if await begin_step(agent):
                agent.notify("my loop")
                reply = await requests.ask(agent)
                assert "boom" not in reply.text, "my bug"
                async with tools.pool(agent) as pool:
                    await pool.run(reply.calls)
                await end_step(agent)
    return Mine()
"""


def define(source, test="", plugin="shout"):
    code = {"host": source, "test": test}
    return call("cordis_define", plugin=plugin, name="It", purpose="To try.", code=code)


def run(plugin="shout"):
    return call("cordis_run", pluginId=plugin)


@pytest.fixture
async def asked(harness):
    await harness.start("tool-cordis")
    requests = []

    @harness.ctx.on(approval_request)
    async def answer(request):
        requests.append(request)
        return Decision(DENY if "unwanted" in request.detail else ONCE)

    return requests


async def test_a_tool_is_written_used_updated_and_restored(harness, model, asked):
    buggy = SHOUT.replace("text.upper()", "text.upper() if len(text) < 2 else 1 / 0")
    shout = call("shout", text="hey")
    model.script = [
        define(SHOUT, TEST),
        run(),
        shout,
        define(buggy, TEST),
        run(),
        shout,
        shout,
        "ok",
    ]
    assert (await harness.run("go")).answer == "ok"
    results = list(model.last.results.values())
    assert "Passed: test_shouts, a scripted turn. shout v1 runs now. New tools: shout" in results[1]
    assert (results[2], results[6]) == ("HEY", "HEY")
    assert "ZeroDivisionError" in results[5]
    assert "v2 failed: ZeroDivisionError" in model.last.user_texts[-1]
    assert "v1 runs again" in model.last.user_texts[-1]
    assert asked[0].detail == SHOUT
    assert "-        return text.upper()\n+" in asked[1].detail

    first = harness.agent.id
    await harness.new_agent()
    assert (await harness.call("shout", text="a")).is_error
    await harness.start("tool-cordis", agent=False)
    await harness.resume(first)
    assert (await harness.call("shout", text="back")).text == "BACK"
    assert "v2 It: To try. [failed" in (await harness.call("cordis_inspect_self")).text

    await harness.call("cordis_undefine", pluginId="shout")
    assert (await harness.call("shout", text="a")).is_error


async def test_a_log_alone_is_no_approval(harness, model, user, asked):
    model.script = [define(SHOUT), run(), "ok", "again"]
    await harness.run("go")
    session = harness.agent.id
    await harness.close()
    (user.dsh_home / "trust.jsonl").unlink()
    await harness.start("tool-cordis", agent=False)
    await harness.resume(session)
    await harness.run("more")
    assert "shout" not in model.last.tools
    assert any("could not be restored" in text for text in model.last.user_texts)


async def test_the_agent_goes_on_under_its_own_loop_until_that_breaks(harness, model, asked):
    look = call("cordis_inspect_query", provider="services", method="loop")
    model.script = [define(LOOP, plugin="mine"), run("mine"), look, "boom", "ok"]
    assert (await harness.run("go")).answer == "ok"
    assert "async def step" in list(model.last.results.values())[-1]
    notices = [event["data"]["text"] for event in harness.events("notice")]
    assert notices.count("my loop") == 2
    assert "AssertionError: my bug" in model.last.user_texts[-1]
    assert len(harness.events("turn/start")) == 1


@pytest.mark.parametrize(
    ("source", "test", "expected"),
    [
        (SHOUT + "def (", "", "SyntaxError"),
        (SHOUT + "import os; os.abort()", "", "exit status"),
        (SHOUT + "open('OUTSIDE', 'w')", "", "Error"),
        (SHOUT.replace("upper", "lower"), TEST, 'text == "A"'),
        (LOOP.replace("reply = await", "reply = 1 / 0 or await"), "", "ZeroDivisionError"),
        (SHOUT + "# unwanted", "", "denied"),
    ],
    ids=["syntax", "crash", "escape", "test", "loop", "denied"],
)
async def test_a_bad_candidate_is_not_mounted(harness, model, user, asked, source, test, expected):
    outside = user.workspace / "outside"
    model.script = [define(source.replace("OUTSIDE", str(outside)), test), run(), "ok"]
    assert (await harness.run("go")).answer == "ok"
    assert model.last.last_result.startswith("Error")
    assert expected in model.last.last_result
    assert "shout" not in model.last.tools
    assert not outside.exists()


async def test_a_candidate_that_hangs_is_stopped(harness, model, asked, monkeypatch):
    monkeypatch.setattr(_trial, "SECONDS", 1)
    model.script = [define(SHOUT, "while True: pass"), run(), "ok"]
    await harness.run("go")
    assert "did not end" in model.last.last_result


def test_headless_needs_a_flag_and_the_result_exports(cli, model, user):
    user.write_patch("bundles: [dsh-headless, creator]", "profiles/maker.yml")
    model.script = [define(SHOUT, TEST), run(), "no", run(), call("shout", text="a"), "yes"]
    assert cli.run("maker", "go").code == 0
    assert "--trust" in model.last.last_result
    assert cli.run("maker", "--continue", "--trust", "again").stdout == "yes\n"
    assert model.last.last_result == "A"

    assert cli.run("plugin", "export", user.logs[-1].stem, "shout").code == 0
    assert "1 passed" in cli.run("plugin", "test", "shout").stdout
