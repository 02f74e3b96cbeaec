"""The SDK and ACP servers as real processes. ACP is driven by its official client library."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import acp
import pytest

from dsh.testing import Failure, Hold, Reply, call, eventually

ESCALATE = {"sandbox_permissions": "danger-full-access", "justification": "A test."}
HELLO = {"sdk": {}, "acp": {"protocolVersion": 1}}
NOISY = """
    import asyncio, os, sys
    from dsh.core import Context, plugin

    print("imported", flush=True)

    @plugin
    def noisy(ctx: Context) -> None:
        async def chatter():
            while True:
                os.write(1, b"written\\n")
                await asyncio.sleep(0 if sys.stdout is sys.__stdout__ else 0.05)

        os.system("echo started")
        ctx.spawn(chatter())
        ctx.defer(lambda: print("stopped", file=sys.__stdout__, flush=True))
"""


class Wire:
    def __init__(self, cli, *arguments):
        self.process = cli.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.heard = []
        self.ids = count(1)

    def write(self, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.process.popen.stdin.write(data + b"\n")
        self.process.popen.stdin.flush()

    def until(self, wanted):
        while line := self.process.popen.stdout.readline():
            self.heard.append(message := json.loads(line))
            if wanted(message):
                return message
        raise AssertionError(self.process.stderr)

    def ask(self, method, **params):
        self.write({"id": (number := next(self.ids)), "method": method, "params": params})
        return self.until(lambda it: it.get("id") == number and "method" not in it)

    def prompt(self, text, session="s"):
        blocks = [{"type": "text", "text": text}]
        return self.ask("session/prompt", sessionId=session, contentBlocks=blocks)

    def idle(self):
        def is_idle(message):
            return message.get("params") == {"sessionId": "s", "status": "idle"}

        if not any(map(is_idle, self.heard)):
            self.until(is_idle)
        events = [it["params"]["event"] for it in self.heard if it.get("method") == "session.event"]
        self.heard.clear()
        return {event["type"]: event["data"] for event in events}


@pytest.mark.parametrize("profile", HELLO)
def test_bad_frames_get_errors_and_stdout_holds_only_protocol(cli, user, profile):
    user.write_plugin("noisy", NOISY)
    wire = Wire(cli, "--profile", profile)
    for frame, number, code in [
        (b"hello", None, -32700),
        (b'{"id":7,"method":"\xff"}', 7, -32700),
        (b'{"jsonrpc":"2.0","id":"a","method":', "a", -32700),
        (b'{"params":' + b"[" * 100_000, None, -32700),
        (b"[]", None, -32600),
        (b'{"id":8}', 8, -32600),
        (b'{"id":9,"method":3}', 9, -32600),
        (b'{"id":10,"method":"x","params":"%b"}' % (b"x" * (33 << 20)), 10, -32600),
        (b'\xef\xbb\xbf{"id":11,"method":"\\ud83d"}\r', 11, -32601),
        (b'\n{"method":"unknown"}\n{"id":12,"method":"session/prompt","params":[]}', 12, -32602),
    ]:
        wire.write(frame)
        answer = wire.until(lambda _: True)
        assert (answer["id"], answer["error"]["code"]) == (number, code)
    assert "result" in wire.ask("initialize", **HELLO[profile])
    wire.process.popen.stdin.close()
    assert wire.process.popen.stdout.read() == b""
    assert wire.process.popen.wait() == 0
    assert {"imported", "started", "written", "stopped"} <= set(wire.process.stderr.split())


def test_sdk_cancel_and_approvals(cli, model, user):
    touch = call("bash", command=f"touch {user.home}/outside", **ESCALATE)
    model.script = [Reply(hold=(hold := Hold())), *[touch, "Done."] * 3]
    wire = Wire(cli, "--profile", "sdk")
    wire.prompt("Half an emoji: \ud83d")
    hold.wait()
    assert wire.ask("session/cancel", sessionId="s")["result"] == {}
    assert wire.idle()["turn/end"]["reason"] == {"kind": "aborted"}
    wire.prompt("Go.")
    assert wire.idle()["approval/decided"]["outcome"] == "unavailable"
    wire.ask("approvals/enable")
    for outcome, logged in [("nonsense", "rejected"), ("once", "allowed-once")]:
        assert not (user.home / "outside").exists()
        wire.prompt("Go.")
        asked = wire.until(lambda it: it.get("method") == "approval/request")
        assert asked["params"]["command"].startswith("touch")
        wire.write({"id": asked["id"], "result": {"outcome": outcome}})
        assert wire.idle()["approval/decided"]["outcome"] == logged
    assert (user.home / "outside").exists()


def test_sdk_mistakes(cli, user):
    wire = Wire(cli, "--profile", "sdk")
    for answer, words in [
        (wire.ask("initialize", cwd="/no/such/folder"), "not a folder"),
        (wire.ask("initialize", provider="nobody"), "no model provider"),
        (wire.ask("session/resume", sessionId="gone"), "no session 'gone'"),
        (wire.prompt(" "), "prompt is empty"),
        (wire.prompt("Go.", "../x"), "cannot be a session id"),
        (wire.ask("session/working-directory/set", sessionId="s", path=".."), "is outside"),
    ]:
        assert words in answer["error"]["message"]
    assert wire.ask("shutdown")["result"] == {}
    assert wire.process.popen.wait() == 0


CLIENT = """
    import json, os, sys
    from deepseek_harness import DeepSeekHarness

    with DeepSeekHarness(dsh_bin=sys.argv[1], reasoning_effort="low", max_tokens=999) as harness:
        streamed = []
        first = harness.run("Delegate.", on_notification=streamed.append)
        harness.start_session(first.session_id).set_working_directory("src")
    with DeepSeekHarness(dsh_bin=sys.argv[1]) as harness:
        session = harness.resume_session(first.session_id)
        folder = os.path.basename(session.get_working_directory())
        second = session.run("Fail.")
    methods = [it.method for it in streamed]
    print(json.dumps([first.final_response, first.events, methods, folder, second.finish_reason]))
"""


@pytest.mark.counterpart
def test_the_originals_client_runs_streams_and_resumes(install, cli, model, user):
    def respond(request):
        last = request.user_texts[-1]
        if last in ("Sub.", "Fail."):
            return "42" if last == "Sub." else Failure(401)
        return last[-2:] if request.results else call("subagent", prompt="Sub.")

    model.script = respond
    user.write("src/a", "")
    python = install.venv("--prerelease=allow", "deepseek-harness-sdk==0.2.1rc2") / "bin/python"
    argv = [python, user.write("client.py", CLIENT), cli.executable]
    output = subprocess.check_output(argv, env=user.env, cwd=user.workspace, timeout=120)
    answer, events, methods, folder, reason = json.loads(output)
    assert (answer, folder, reason) == ("42", "src", "error")
    assert {"subagent.started", "subagent.finished", "session.delta"} <= set(methods)
    assert [it["seq"] - events[0]["seq"] for it in events] == list(range(len(events)))
    data = {event["type"]: event["data"] for event in events}
    assert data["tool/result"]["message"]["toolCallId"] == data["tool/call"]["callId"]
    assert (model.requests[0].max_tokens, model.requests[0].json["reasoning_effort"]) == (
        999,
        "low",
    )
    assert "Delegate." in model.last.user_texts


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choice = [], [], "allow_once"

    async def session_update(self, update, **_):
        self.updates.append(update)

    async def request_permission(self, tool_call, options, **_):
        self.asked.append(tool_call)
        chosen = next(it.option_id for it in options if it.kind == self.choice)
        outcome = acp.schema.AllowedOutcome(option_id=chosen, outcome="selected")
        return acp.RequestPermissionResponse(outcome=outcome)

    def of(self, kind):
        return [it for it in self.updates if it.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(it.content.text for it in self.of(kind))

    async def say(self, *blocks):
        blocks = [
            acp.schema.TextContentBlock(text=it) if isinstance(it, str) else it for it in blocks
        ]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason


@pytest.fixture
def open_editor(cli, user, caplog):
    @asynccontextmanager
    async def opened(session_id=None, servers=()):
        editor, place = Editor(), {"cwd": str(user.workspace), "mcp_servers": [*servers]}
        command = (cli.executable, "run", "--profile", "acp")
        async with acp.spawn_agent_process(editor, *command, env=user.env) as (editor.agent, _):
            await editor.agent.initialize(protocol_version=1)
            if session_id:
                session = await editor.agent.load_session(session_id=session_id, **place)
            else:
                session = await editor.agent.new_session(**place)
            editor.id, editor.modes = session_id or session.session_id, session.modes
            yield editor
        assert not caplog.records  # where the client reports a message that it could not read

    return opened


async def test_acp_streams_shows_diffs_and_loads(open_editor, model, user):
    file = user.write("a.py", "one\ntwo")
    model.script = [
        Reply("Looking. ", reasoning="Hm.", calls=[call("read", file_path="a.py")]),
        call("edit", file_path="a.py", old_string="two", new_string="2"),
        call("write", file_path="b.py", content="new\n"),
        "Done.",
        "Again.",
    ]
    async with open_editor() as first:
        note = acp.schema.EmbeddedResourceContentBlock(
            resource={"uri": "file:///a%20b", "text": "A note."}
        )
        assert await first.say("Edit.", note) == "end_turn"
        await eventually(lambda: first.of("usage_update"))
        (listed,) = (await first.agent.list_sessions(cwd=str(user.workspace))).sessions
    assert b'path=\\"/a b\\">\\nA note.' in model.last.body
    async with open_editor(listed.session_id) as second:
        await eventually(lambda: second.of("available_commands_update"))
        assert second.text("user_message_chunk").startswith("Edit.")
        for editor in (first, second):
            assert (editor.text(), editor.text("agent_thought_chunk")) == ("Looking. Done.", "Hm.")
            assert [it.kind for it in editor.of("tool_call")] == ["read", "edit", "edit"]
            _, edited, created = (it.content[0] for it in editor.of("tool_call_update"))
            assert (edited.path, edited.old_text, edited.new_text) == (
                str(file),
                "one\ntwo",
                "one\n2",
            )
            assert (created.old_text, created.new_text) == (None, "new\n")
        assert await second.say("More.") == "end_turn"
    assert model.last.extends(model.requests[-2])


async def test_acp_modes_permissions_and_commands(open_editor, model, user):
    model.script = [call("write", file_path="a", content="x\n", **ESCALATE), "Done."] * 2
    async with open_editor() as editor:
        assert editor.modes.current_mode_id == "workspace-write"
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="read-only")
        for editor.choice in ("reject_once", "allow_once"):
            assert not (user.workspace / "a").exists()
            await editor.say("Write.")
        assert (user.workspace / "a").exists()
        assert editor.asked[-1].content[-1].new_text == "x\n"
        assert editor.asked[-1].tool_call_id == editor.of("tool_call")[-1].tool_call_id
        assert await editor.say("/permission workspace-write") == "end_turn"
        await eventually(lambda: len(editor.of("current_mode_update")) == 2)
        with pytest.raises(acp.RequestError, match="no mode 'yolo'"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="yolo")


async def test_acp_plans_and_does_not_wait_for_a_schedule(open_editor, model):
    model.script = [
        call("exit_plan_mode", plan="# Wait an hour"),
        call("todo_write", todos=[{"content": "Wait", "status": "pending"}]),
        call("schedule_create", prompt="Wake up.", after_seconds=3600),
        "Done.",
    ]
    async with open_editor() as editor:
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
        assert await editor.say("Plan.") == "end_turn"
        await eventually(editor.text)
    assert "# Wait an hour" in editor.asked[0].content[0].content.text
    modes = [it.current_mode_id for it in editor.of("current_mode_update")]
    assert modes == ["plan", "workspace-write"]
    assert editor.of("plan")[0].entries[0].content == "Wait"
    assert "Error" not in model.last.last_result


async def test_acp_cancel_reaches_subagents_and_errors_are_errors(open_editor, model):
    hold = Hold()

    def respond(request):
        if (last := request.user_texts[-1]) in ("Sub.", "Fail."):
            return Reply(hold=hold) if last == "Sub." else Failure(401, "bad key")
        return "Waiting." if request.results else call("subagent", prompt="Sub.")

    model.script = respond
    async with open_editor() as editor:
        prompt = asyncio.create_task(editor.say("Go."))
        await eventually(lambda: hold.arrivals and editor.text())
        await editor.agent.cancel(session_id=editor.id)
        assert await prompt == "cancelled"
        await eventually(lambda: editor.of("tool_call_update")[-1].status == "failed")
        with pytest.raises(acp.RequestError, match="bad key"):
            await editor.say("Fail.")


async def test_acp_uses_the_editors_mcp_servers(open_editor, model, user):
    user.write_patch([{"id": "mcp", "config": {"wait": 60}}])
    script = Path(__file__).parents[1] / "packages/protocols/mcp_server.py"
    small = acp.schema.McpServerStdio(
        name="small",
        command=sys.executable,
        args=[str(script), str(user.home / "pids")],
        env=[acp.schema.EnvVariable(name="WORD", value="${given}")],
    )
    broken = acp.schema.HttpMcpServer(type="http", name="broken", url="nowhere", headers=[])
    model.script = [call("mcp__small__where"), "Done."]
    async with open_editor(servers=[small, broken]) as editor:
        assert await editor.say("Go.") == "end_turn"
    seen = json.loads(model.last.last_result)
    assert (seen["cwd"], seen["env"]["WORD"]) == (str(user.workspace), "${given}")
    assert "broken is not used" in str(user.events("notice"))
