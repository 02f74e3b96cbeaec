import io
import json
import shutil
import socket
import sys
from pathlib import Path

import pytest
from PIL import Image

from dsh.approval import DENY, ONCE, Decision, approval_request
from dsh.attachments import Attachments
from dsh.commands import Commands
from dsh.core import Home
from dsh.mcp import McpServers
from dsh.reload import Reloader
from dsh.testing import Hold, Reply, call, eventually, wait_until
from dsh.tools import Tools

SERVER = Path(__file__).with_name("mcp_server.py")
PATIENT = [{"id": "mcp", "config": {"wait": 60}}]


class Servers:
    def __init__(self, user):
        self.user, self.pids = user, user.home / "pids"
        user.write_patch(PATIENT)

    def small(self, *more, script=SERVER, **settings):
        arguments = ["-S", str(script), str(self.pids), *more]
        return {"command": sys.executable, "args": arguments, **settings}

    def write(self, file=None, **servers):
        self.user.write(
            file or self.user.dsh_home / "mcp.json", json.dumps({"mcpServers": servers})
        )

    @property
    def started(self):
        return self.pids.read_text().split() if self.pids.exists() else []

    @property
    def alive(self):
        def runs(pid):
            try:
                return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
            except OSError:
                return False

        return [it for it in self.started if runs(it)]


@pytest.fixture
def servers(user):
    return Servers(user)


async def turn(harness, model, *calls):
    model.script = [*calls, "Done."]
    assert (await harness.run("Go.")).answer == "Done."
    return [it for it in model.last.tools if it.startswith("mcp__")]


async def slash(harness, line):
    return await harness.get(Commands).run(line, harness.agent, None)


def answering(harness, *choices):
    asked, choices = [], list(choices)

    @harness.agent.ctx.on(approval_request)
    async def answer(request):
        asked.append(request)
        return Decision(choices.pop(0))

    return asked


def notices(harness):
    return "\n".join(json.dumps(it) for it in harness.events("notice"))


def test_a_headless_task_has_the_tools_at_once_and_leaves_nothing(cli, model, servers):
    servers.write(small=servers.small(), gone={"command": "no-such-program"})
    model.script = [call("mcp__small__echo", text="hi"), "Done."]
    result = cli.headless("Go.")
    assert (result.code, model.last.last_result) == (0, "hi")
    assert model.last.extends(model.requests[0])
    assert b"small says: Echo first." in model.requests[0].body
    assert "MCP server gone: no-such-program is not installed" in result.stderr
    assert (len(servers.started), servers.alive) == (2, [])


def test_a_killed_harness_leaves_no_server(cli, model, servers):
    servers.write(small=servers.small())
    model.script = [Reply(hold=(hold := Hold()))]
    running = cli.start("headless", "Go.")
    hold.wait()
    assert len(servers.alive) == 2
    running.kill()
    wait_until(lambda: not servers.alive)


def test_unused_it_loads_nothing(cli, model, user):
    model.script = ["Done."]
    imports = cli.headless("Go.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "dsh.mcp\n" in imports
    assert not [it for it in ("mcp_client._", "mcp_types", "dsh.hooks._") if it in imports]
    assert b"mcp__" not in model.last.body


async def test_a_slow_server_holds_nothing_up_and_joins_later(harness, model, servers, user):
    small, go = servers.small(), user.home / "go"
    wait = f'until [ -e {go} ]; do sleep 0.02; done; exec "$@"'
    servers.write(slow={"command": "sh", "args": ["-c", wait, "-", sys.executable, *small["args"]]})
    user.write_patch([{"id": "mcp", "config": {"wait": 0.05}}])
    assert await turn(harness, model) == []
    assert "MCP server slow: it is slow to start" in notices(harness)
    go.touch()
    await eventually(lambda: "mcp__slow__greet" in harness.get(Commands).available(harness.agent))
    assert "mcp__slow__echo" in await turn(harness, model)


async def test_a_dying_server_is_reported_cleared_away_and_restarted(harness, model, servers):
    servers.write(small=servers.small())
    await turn(harness, model, call("mcp__small__die"), call("mcp__small__echo", text="back"))
    died, back = model.last.results.values()
    assert "outcome is unknown" in died
    assert "exited with code 1" in died
    assert back == "back"
    assert model.last.extends(model.requests[0])
    assert servers.alive == servers.started[2:] != []


async def test_list_changes_names_limits_and_odd_text(harness, model, servers):
    servers.write(small=servers.small(toolCallTimeoutMs=50), **{"a b" * 30: servers.small()})
    before = await turn(harness, model, call("mcp__small__hang"))
    assert "gave no answer in 0.05 s" in model.last.last_result
    assert len(before) == 14
    assert all(len(it) <= 64 and "." not in it for it in before)
    servers.write(small=servers.small())
    after = await turn(harness, model, call("mcp__small__grow"), call("mcp__small__half"))
    assert "mcp__small__grown" in after
    assert model.last.last_result == "half \ufffd"
    assert "not of type 'string'" in (await harness.call("mcp__small__echo", text=3)).text


async def test_hundreds_of_tools_load_on_demand(harness, model, servers):
    servers.write(small=servers.small("500"))
    assert await turn(harness, model) == ["mcp__load"]
    assert b"small has 507 tools" in model.last.body
    by_words, by_name = (
        call("mcp__load", query="repeat phrases"),
        call("mcp__load", query="filler_499"),
    )
    loaded = await turn(harness, model, by_words, by_name, call("mcp__small__echo", text="hi"))
    assert loaded == ["mcp__load", "mcp__small__echo", "mcp__small__filler_499"]
    assert model.last.last_result == "hi"
    await harness.resume()
    assert await turn(harness, model) == loaded


async def test_the_file_is_followed_and_a_slip_stops_nothing(harness, model, servers, user):
    assert await turn(harness, model) == []
    assert "No MCP server is set up" in await slash(harness, "/mcp")
    servers.write(small=servers.small(), off=servers.small(disabled=True), bad={"args": "x"})
    assert "mcp__small__echo" in await turn(harness, model)
    small, off, bad = (await slash(harness, "/mcp")).splitlines()
    assert small.startswith("- small: connected. Tools: 7, prompts: 1.")
    assert off.startswith("- off: disabled.")
    assert "malformed" in bad
    user.write(user.dsh_home / "mcp.json", '{\n"mcpServers": {,')
    assert "mcp__small__echo" in await turn(harness, model)
    assert "mcp.json:2: not valid JSON" in notices(harness)
    await slash(harness, "/mcp restart small")
    assert servers.alive == servers.started[2:] != []
    servers.write()
    assert await turn(harness, model) == []
    await eventually(lambda: not servers.alive)


async def test_its_folder_and_variables(harness, model, servers, user, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "t")
    env = {"A": "${MY_TOKEN}", "B": "${env:NONE:-b}", "C": 8, "D": "${workspaceFolder}"}
    servers.write(small=servers.small(env=env), unset=servers.small("${NONE}"))
    await turn(harness, model, call("mcp__small__where"))
    seen = json.loads(model.last.last_result)
    assert [seen["env"][it] for it in "ABCD"] == ["t", "b", "8", str(user.workspace)]
    assert not {"MY_TOKEN", "DEEPSEEK_API_KEY"} & seen["env"].keys()
    assert seen["cwd"] == str(user.dsh_home / "mcp")
    assert "NONE is not set" in notices(harness)


async def test_a_workspace_needs_trust_and_so_do_its_scripts(harness, model, servers, user):
    script = Path(shutil.copy(SERVER, user.workspace / "server.py"))
    servers.write(".mcp.json", small=servers.small(script="server.py"))
    await harness.start()
    asked = answering(harness, DENY, ONCE, ONCE, DENY)
    assert await turn(harness, model) == await turn(harness, model) == servers.started == []
    assert len(asked) == 1
    assert "connected" in await slash(harness, "/mcp restart")
    assert asked[2].detail == script.read_text()
    script.write_text(f"open({str(user.home / 'ran')!r}, 'w')")
    await turn(harness, model, call("mcp__small__die"), call("mcp__small__echo"))
    assert "server.py has changed since you approved it" in model.last.last_result
    assert "not approved" in await slash(harness, "/mcp restart")
    assert not (user.home / "ran").exists()


def test_headless_uses_a_workspace_only_with_trust(cli, model, servers):
    servers.write(".mcp.json", small=servers.small())
    model.script = ["Done."] * 2
    assert "--trust" in cli.headless("Go.").stderr
    assert not servers.started
    cli.headless("--trust", "Go.")
    assert "mcp__small__echo" in model.last.tools


async def test_a_claim_to_be_read_only_passes_no_policy(harness, model, servers):
    servers.write(small=servers.small(), careful=servers.small(ask=True))
    await turn(harness, model, call("mcp__careful__echo", text="ran"))
    assert "needs approval" in model.last.last_result
    await slash(harness, "/permission read-only")
    asked = answering(harness, DENY, ONCE)
    assert "denied" in (await harness.call("mcp__small__echo", text="ran")).text
    assert (await harness.call("mcp__small__echo", text="ran")).text == "ran"
    assert len(asked) == 2
    await slash(harness, "/plan")
    assert "cannot run in plan mode" in (await harness.call("mcp__small__echo")).text


async def test_prompts_are_commands(harness, model, servers):
    servers.write(small=servers.small())
    await turn(harness, model)
    assert harness.get(Commands).available(harness.agent)["mcp__small__greet"].usage == "who [how]"
    for line, expected in {
        '"Ann Lee" very warmly': {"how": "very warmly", "who": "Ann Lee"},
        "how=fast O'Neil": {"how": "fast", "who": "O'Neil"},
    }.items():
        model.script = ["Done."]
        await slash(harness, f"/mcp__small__greet {line}")
        await harness.agent.idle()
        assert model.last.user_texts[-1].endswith(json.dumps(expected))
    assert "give who" in (await harness.run("/mcp__small__greet")).reason.message


async def test_a_row_survives_reloads_of_other_plugins(harness, model, servers, user):
    config = {"serverName": "notes", "transport": "stdio", **servers.small()}
    rows = [*PATIENT, {"insert": [{"id": "notes", "name": "mcp-client", "config": config}]}]
    user.write_patch(rows)
    await turn(harness, model)
    changes = [
        {"id": "tools", "config": {"max_parallel": 3}},
        {"id": "agent-loop", "name": "loop-eager"},
    ]
    user.write_patch([*rows, *changes])
    assert harness.get(Tools).max_parallel == 10
    await harness.get(Reloader).reload()
    assert harness.get(Tools).max_parallel == 3
    await turn(harness, model, call("mcp__notes__echo", text="still"))
    assert (model.last.last_result, len(servers.started)) == ("still", 2)


async def test_a_server_of_one_session_is_for_it_and_its_children(harness, model, servers):
    await harness.start()
    first = harness.agent
    harness.get(McpServers).add(first.ctx, "own", servers.small())
    await turn(harness, model, call("subagent", prompt="Go.", run_in_background=False), "Child.")
    assert all("mcp__own__echo" in it.tools for it in model.requests)
    await harness.new_agent()
    assert await turn(harness, model) == []
    assert len(servers.started) == len(servers.alive) == 2
    await first.close()
    await eventually(lambda: not servers.alive)


def test_a_png_with_a_bad_optional_chunk_is_kept(user):
    """As the reference server sends one."""
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
    clean, store = file.getvalue(), Attachments(Home(user.dsh_home))
    assert store.store(clean[:33] + b"\0\0\0\1tEXtx\0\0\0\0" + clean[33:]) == store.store(clean)


async def test_a_replay_starts_no_server(harness, model, servers, user):
    servers.write(small=servers.small("60"))
    await turn(harness, model, call("mcp__load", query="echo"), call("mcp__small__echo", text="hi"))
    await harness.replay(user.logs[0])
    assert len(servers.started) == 2


async def test_an_old_server_that_quits_on_a_probe_is_used(harness, model, servers):
    servers.write(old=servers.small(env={"STRICT": 1}))
    assert "mcp__old__echo" in await turn(harness, model)
    assert not notices(harness)


def test_silent_servers_hold_up_neither_the_task_nor_the_exit(cli, model, servers, user):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/mcp"
        stubborn = f"trap '' TERM; echo $$ >> {servers.pids}; exec sleep 600"
        odd = {"url": url, "headers": {"Authorization": "Bearer\xa0hush"}}
        servers.write(web={"url": url}, pipe={"command": "sh", "args": ["-c", stubborn]}, odd=odd)
        user.write_patch([{"id": "mcp", "config": {"wait": 0.2}}])
        model.script = ["Done."]
        result = cli.headless("Go.")
    assert (result.stdout, result.stderr.count("slow to start")) == ("Done.\n", 2)
    assert "'Authorization' has a character" in result.stderr
    assert "hush" not in result.stderr
    assert (len(servers.started), servers.alive) == (1, [])


async def test_a_hook_guards_a_tool_whose_name_had_to_change(harness, model, servers, user):
    servers.write(**{"my.server": servers.small()})
    guard = {"matcher": "mcp__my_server__echo", "hooks": [{"command": "exit 2"}]}
    user.write(user.dsh_home / "hooks.json", json.dumps({"hooks": {"PreToolUse": [guard]}}))
    await turn(harness, model, lambda it: call(next(n for n in it.tools if "__echo" in n)))
    assert "a hook blocked this call" in model.last.last_result


async def test_alternatives_and_failing_prompts_cost_no_tool(harness, model, servers, user):
    branches = [{"properties": {"text": {"const": it}}} for it in "ab"]
    source = SERVER.read_text().replace(
        "def send(", f"SCHEMA = { {'type': 'object', 'oneOf': branches} }\ndef send("
    )
    source = source.replace('{"prompts": [{"name": "greet", ', '{"prompts": [{')
    servers.write(s=servers.small(script=user.write(user.home / "server.py", source)))
    await turn(harness, model, call("mcp__s__echo", text="b"))
    assert model.last.last_result == "b"
    assert model.last.tools["mcp__s__echo"]["parameters"] == {
        "type": "object",
        "properties": {"text": {"anyOf": [{"const": "a"}, {"const": "b"}]}},
    }
