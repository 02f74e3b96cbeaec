import pytest

from dsh.agent import Stop, agent_pre_step
from dsh.approval import DENY, ONCE, Decision, approval_request
from dsh.core import ConfigError, Context, plugin
from dsh.fs import FileSystem
from dsh.history import ModelSelected
from dsh.llm import ModelChoice, Text, UserMessage
from dsh.rewind import Rewind
from dsh.subprocess import Command, Subprocess
from dsh.system_prompt import SystemPrompt
from dsh.testing import Failure, Hold, Reply, call
from dsh.tools import ToolError, ToolResult, Tools, tools_post_execute, tools_pre_execute
from dsh.workplace import Workplace, working_in


def counter(description="Count words.", extra=0):
    @plugin
    def wordcount(ctx: Context, tools: Tools) -> None:
        @tools.register(ctx, read_only=True, description=description)
        async def count_words(text: str) -> str:
            return str(len(text.split()) + extra)

    return wordcount


@plugin
def no_rm(ctx: Context) -> None:
    @ctx.on(tools_pre_execute)
    async def judge(next, call):
        if "rm " in call.arguments.get("command", ""):
            raise ToolError("no rm")
        return await next(call)


@pytest.fixture
def record(harness, model):
    async def run(script, *plugins):
        model.script = script
        await harness.start(*plugins)
        await harness.run("go")
        return harness.agent.session.journal.path

    return run


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_varied_session_replays_with_no_request_and_no_change(record, harness, model, user):
    todos = [{"content": "x", "status": "pending"}]
    log = await record(
        [
            Reply("hm", [call("write", file_path="a", content="1"), call("nope")], reasoning="r"),
            Failure(500, headers={"retry-after": "0"}),
            call("bash", command="echo ran >> b"),
            call("todo_write", todos=todos),
            Reply(reasoning="only thought"),
            "done",
        ]
    )
    agent = harness.agent
    agent.session.append(ModelSelected(ModelChoice("deepseek", "deepseek-v4-pro")))
    steered, cancelled = Hold(), Hold(3)
    model.script = [Reply("a", hold=steered), "b", Reply(list("abcdef"), hold=cancelled), "c", "d"]
    agent.followup("second")
    await steered.reached()
    agent.steer("and this")
    steered.release()
    await agent.idle()
    agent.followup("third")
    await cancelled.reached()
    agent.cancel()
    await agent.idle()
    rewind = harness.get(Rewind)
    await rewind.apply(agent, await rewind.preview(agent, 3, "conversation"))
    await harness.run("fourth")
    (user.workspace / "a").unlink()
    before, asked = files(user.folder), len(model.requests)

    assert await harness.replay(log) == agent.progress.steps == 9

    assert (files(user.folder), len(model.requests)) == (before, asked)


async def test_a_compacted_session_replays(harness, model, user):
    user.write("big", "some words here\n" * 2500)
    await harness.start()
    model.script = [call("read", file_path="big"), "one"]
    await harness.run("first")
    overflow = Failure(400, "maximum context length is 9000 tokens", code="context_length_exceeded")
    model.script = [call("read", file_path="big"), overflow, *["two"] * 4]
    assert (await harness.run("second")).succeeded
    assert harness.events("history/edit")
    assert await harness.replay(harness.agent.session.journal.path) == 4


async def test_a_changed_schema_prompt_or_set_of_tools_is_shown(record, harness):
    @plugin
    def terse(ctx: Context, prompt: SystemPrompt) -> None:
        prompt.section(ctx, "terse", "Be terse.")

    log = await record(["done"], counter())
    with pytest.raises(AssertionError, match=r'(?s)the tool count_words.*\+ +"description": "New"'):
        await harness.replay(log, counter("New"))
    with pytest.raises(AssertionError, match=r"(?s)step 1, in the list of tools.*-count_words"):
        await harness.replay(log)
    with pytest.raises(AssertionError, match=r"(?s)the system prompt.*\+Be terse"):
        await harness.replay(log, counter(), terse)


async def test_only_a_live_tool_runs(record, harness):
    log = await record([call("count_words", text="a b"), "done"], counter())
    assert await harness.replay(log, counter(extra=1)) == 2
    assert await harness.replay(log, counter(), live=["count_words"]) == 2
    with pytest.raises(AssertionError, match=r"(?s)result of count_words.*-2\n\+3"):
        await harness.replay(log, counter(extra=1), live=["count_words"])
    with pytest.raises(ConfigError, match="bash is not read-only"):
        await harness.replay(log, counter(), live=["bash"])


async def test_a_policy_that_came_or_went_is_shown(record, harness):
    script = [call("bash", command="true"), call("bash", command="rm -f x"), "done"]
    denied, allowed = await record(script, no_rm), await record(script)
    assert await harness.replay(denied, no_rm) == 3
    with pytest.raises(AssertionError, match=r"(?s)step 2.*\+The call is allowed"):
        await harness.replay(denied)
    with pytest.raises(AssertionError, match=r"(?s)step 2.*\+\[failed\] Error: no rm"):
        await harness.replay(allowed, no_rm)


async def test_approvals_are_answered_as_they_were(record, harness):
    decisions = [Decision(DENY, "not now"), Decision(ONCE)]

    @plugin
    def person(ctx: Context) -> None:
        @ctx.on(approval_request)
        async def answer():
            return decisions.pop(0)

    wide = call("bash", command="true", sandbox_permissions="danger-full-access", justification="x")
    log = await record([wide, wide, "done"], person)
    assert (decisions, await harness.replay(log)) == ([], 3)


async def test_what_plugins_add_is_not_added_twice(record, harness):
    @plugin
    def nag(ctx: Context) -> None:
        @ctx.on(tools_post_execute)
        async def add(next, result, call):
            call.agent.inject("mind", source="nag")
            return await next(ToolResult.of(f"{result.text}!"))

    log = await record([call("count_words", text="a"), "done"], counter(), nag)
    assert await harness.replay(log, counter(), nag) == 2


async def test_a_stop_that_came_or_went_is_shown(record, harness):
    @plugin
    def one_step(ctx: Context) -> None:
        @ctx.on(agent_pre_step)
        async def stop(next, messages, agent):
            return Stop("enough") if agent.progress.step else await next(messages)

    script = [call("bash", command="true"), "done"]
    stopped, whole = await record(script, one_step), await record(script)
    assert await harness.replay(stopped, one_step) == 1
    with pytest.raises(AssertionError, match=r"-blocked enough\n\+the turn goes on"):
        await harness.replay(stopped)
    with pytest.raises(AssertionError, match=r"-the turn goes on\n\+blocked enough"):
        await harness.replay(whole, one_step)


async def test_a_stop_at_a_budget_is_no_difference(harness, model):
    model.script = [call("bash", command="true")]
    await harness.start(flags={"--max-steps": 1})
    assert (await harness.run("go")).reason.kind == "blocked"
    assert await harness.replay(harness.agent.session.journal.path) == 1


@pytest.mark.parametrize("keeps_id", [True, False])
async def test_input_is_rewritten_once(record, harness, keeps_id):
    @plugin
    def polite(ctx: Context) -> None:
        @ctx.on(agent_pre_step)
        async def rewrite(next, messages):
            (it,) = messages
            return await next([UserMessage((Text(f"{it.text}, please"),), id=it.id * keeps_id)])

    log = await record(["done"], polite)
    assert await harness.replay(log, polite) == 1
    with pytest.raises(AssertionError, match=r"-\[user\] go, please\n\+\[user\] go"):
        await harness.replay(log)


async def test_facts_are_compared_only_on_request(record, harness):
    def weather(text):
        @plugin
        def sky(ctx: Context, prompt: SystemPrompt) -> None:
            prompt.fact(ctx, "sky", text)

        return sky

    log = await record(["done"], weather("rain"))
    assert await harness.replay(log, weather("sun")) == 1
    with pytest.raises(AssertionError, match=r"-rain\n\+sun"):
        await harness.replay(log, weather("sun"), live=["fact:sky"])


@pytest.mark.parametrize("way", ["write", "run"])
async def test_a_listener_cannot_act_through_the_seams(record, harness, workspace, way):
    @plugin
    def busy(ctx: Context, fs: FileSystem, subprocess: Subprocess) -> None:
        @ctx.on(agent_pre_step)
        async def act(next, messages, agent):
            with working_in(agent.workplace):
                touch = Command(("touch", "f"))
                await (fs.write("f", b"") if way == "write" else subprocess.run(touch))
            return await next(messages)

    log = await record(["done"], busy)
    (workspace / "f").unlink()
    with pytest.raises(AssertionError, match="in a replay"):
        await harness.replay(log, busy)
    assert not (workspace / "f").exists()


async def test_a_plugin_that_acts_does_not_run_and_its_tools_come_from_the_log(record, harness):
    starts = []

    @plugin(acts=True)
    def server(ctx: Context, tools: Tools) -> None:
        starts.append(1)

        @tools.register(ctx)
        async def far_away() -> str:
            return "there"

    log = await record([call("far_away"), "done"], server, counter())
    assert (await harness.replay(log, server, counter()), starts) == (2, [1])
    with pytest.raises(AssertionError, match=r"(?s)the list of tools.*-far_away"):
        await harness.replay(log, counter())


async def test_the_seams_refuse_while_plugins_start(record, harness, workspace):
    @plugin
    async def eager(subprocess: Subprocess) -> None:
        with working_in(Workplace("none", str(workspace), "workspace-write")):
            await subprocess.run(Command(("touch", "f")))

    with pytest.raises(ConfigError, match="no program runs in a replay"):
        await harness.replay(await record(["done"]), eager)
    assert not (workspace / "f").exists()
