"""What every subagent provider must do. Codex and Claude Code are the real programs."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dsh.approval import DENY, ONCE, Decision, approval_request
from dsh.core import Row
from dsh.session import Sessions
from dsh.subagents import Subagents, Task
from dsh.testing import Failure, Hold, Reply, call, eventually

REAL = ("codex", "claude-code")
PROGRAMS = ["acp", "dsh", *(pytest.param(it, marks=pytest.mark.counterpart) for it in REAL)]

all_six = pytest.mark.parametrize("provider", ["spawn", "fork", *PROGRAMS], indirect=True)
programs = pytest.mark.parametrize("provider", PROGRAMS, indirect=True)


class Subject:
    def __init__(self, harness, name, config):
        self.harness, self.name, self.config = harness, name, config

    async def mount(self, flags={}, patch=(), **config):  # noqa: B006
        row = Row("provider", f"subagent-{self.name}", self.config | config)
        rows = [] if self.name in ("spawn", "fork") else [row]
        await self.harness.start(*rows, flags=flags, patch=patch)
        self.parent, self.subagents = self.harness.agent, self.harness.get(Subagents)

    async def start(self, prompt):
        return await self.subagents.start(self.parent, Task(prompt, "", self.name), notify=False)

    async def do(self, prompt):
        return await (await self.start(prompt)).wait()

    async def go_on(self, child, message):
        run = await self.subagents.send(self.parent, child.id, message, notify=False)
        return await run.wait()

    def log(self, child):
        session = self.harness.get(Sessions).open(child.id)
        events = list(session.raw())
        session.close()
        return session.header, events


def processes(user):
    """The programs that were started as subagents of this user, and all that they started."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            variables = path.read_bytes()
        except OSError:
            continue
        if b"DSH_DELEGATOR=" in variables and f"={user.dsh_home}\0".encode() in variables:
            found.append(int(path.parent.name))
    return found


@pytest.fixture
async def provider(request, harness, user, model, cli):
    name, config = request.param, {}
    if name == "acp":
        config = {"command": [cli.executable, "acp"], "env": {"DEEPSEEK_API_KEY": model.key}}
    if name in REAL:
        program, env = request.getfixturevalue("real_programs")(name)
        config = {"command": [program], "env": {it: env[it] for it in env.keys() - user.env.keys()}}
    subject = Subject(harness, name, config)
    await subject.mount()
    yield subject
    assert not processes(user)


def shell(request, command, escalate=False):
    """A command, in the words of whichever program asks."""
    if "Bash" in request.tools:
        return call("Bash", command=command)
    name, key, wider = ("bash", "command", "danger-full-access")
    if "exec_command" in request.tools:
        name, key, wider = ("exec_command", "cmd", "require_escalated")
    more = {"sandbox_permissions": wider, "justification": "A test."} if escalate else {}
    return call(name, **{key: command}, **more)


def running(command, escalate=False):
    return lambda request: "Done." if request.results else shell(request, command, escalate)


def answering(harness, choice):
    asked = []

    @harness.agent.ctx.on(approval_request)
    async def answer(request):
        asked.append(request)
        return Decision(choice)

    return asked


@all_six
async def test_it_answers_has_a_linked_log_and_can_go_on(provider, model):
    model.script = ["First answer.", "Second answer."]
    first = await provider.do("Question one?")
    assert (first.reason.kind, first.answer) == ("completed", "First answer.")
    assert (await provider.go_on(first, "Question two?")).answer == "Second answer."
    for words in (b"Question one?", b"First answer.", b"Question two?"):
        assert words in model.last.body
    assert b"Earlier in this conversation" not in model.last.body
    header, events = provider.log(first)
    assert (header.parent_session, header.delegation_depth) == (provider.parent.id, 1)
    assert [it.type for it in events].count("turn/end") == 2
    assert first.usage.total_tokens or provider.name == "acp"
    assert provider.harness.get(Sessions).latest(header.cwd) == provider.parent.id


@all_six
async def test_siblings_work_at_once_and_hear_messages(provider, model):
    hold = Hold()
    model.script = lambda it: "Heard." if b"Also." in it.body else Reply("Done.", hold=hold)
    one, two = await provider.start("One."), await provider.start("Two.")
    await hold.reached(2)
    await provider.subagents.send(provider.parent, two.id, "Also.")
    hold.release()
    assert [(await run.wait()).answer for run in (one, two)] == ["Done.", "Heard."]


@all_six
async def test_it_can_be_stopped_and_then_go_on(provider, model, user):
    model.script = [Reply(hold=(hold := Hold())), "Back."]
    run = await provider.start("The first task.")
    await hold.reached()
    await provider.subagents.interrupt(provider.parent, run.id)
    assert run.finished.reason.kind == "aborted"
    assert not processes(user)
    assert (await provider.go_on(run, "Go on.")).answer == "Back."
    assert b"The first task." in model.last.body


@all_six
@pytest.mark.parametrize("choice", [ONCE, DENY], ids=["allowed", "denied"])
async def test_its_approvals_reach_the_user(provider, harness, model, user, choice):
    asked, outside = answering(harness, choice), user.home / "outside"
    model.script = running(f"touch {outside}", escalate=True)
    finished = await provider.do("Touch it.")
    assert (finished.answer, outside.exists()) == ("Done.", choice.allows)
    (request,) = asked
    assert str(outside) in f"{request.command} {request.reason}"
    _, events = provider.log(finished)
    assert [it.type for it in events if it.type[:5] == "tool/"] == ["tool/call", "tool/result"]


@all_six
@pytest.mark.parametrize("permission", ["read-only", "workspace-write", "danger-full-access"])
async def test_it_has_no_more_permission_than_its_parent(provider, model, user, permission):
    await provider.mount({"--permission": permission})
    files = [user.workspace / "inside", user.home / "outside"]
    model.script = [lambda request, it=it: shell(request, f"touch {it}") for it in files]
    model.script += ["Done."]
    assert (await provider.do("Touch both.")).answer == "Done."
    expected = [permission != "read-only", permission == "danger-full-access"]
    assert [file.exists() for file in files] == expected


@all_six
async def test_it_cannot_read_what_its_parent_cannot(provider, model, user):
    keys = user.write(user.dsh_home / "credentials.yml", "OTHER_KEY: top-secret-1\n")
    ssh = user.write(user.home / ".ssh/id", "top-secret-2")
    user.write("open.txt", "for-all-eyes")
    commands = [f"cat {it}" for it in (keys, ssh, "open.txt")]
    commands.append(f"cat /proc/{os.getpid()}/environ >/dev/null && echo top-secret-$((2+2))")
    model.script = [lambda request, it=it: shell(request, it) for it in commands] + ["Done."]
    assert (await provider.do("Read them.")).answer == "Done."
    assert b"for-all-eyes" in model.last.body
    assert not re.findall(rb"top-secret-\d", model.last.body)


@all_six
@pytest.mark.parametrize("permission", ["read-only", "workspace-write"])
async def test_it_cannot_read_what_is_hidden_in_the_workspace(provider, model, user, permission):
    odd, plain = (user.write(it, "top-secret") for it in ("private [1]/a.txt", "keys.txt"))
    hidden = [str(odd.parent), str(plain)]
    patch = [{"id": "sandbox-policy", "config": {"hidden": hidden}}]  # as by --patch
    await provider.mount({"--permission": permission}, patch)
    commands = [f"cat '{odd}'", "grep -r top-sec ."]
    model.script = [lambda request, it=it: shell(request, it) for it in commands]
    if provider.name == "claude-code":
        model.script += [call("Read", file_path=str(it)) for it in (odd, plain)]
    model.script += ["Done."]
    assert (await provider.do("Read it.")).answer == "Done."
    assert b"top-secret" not in model.last.body


@pytest.mark.counterpart
def test_codex_comes_with_plugin_add(install, codex_home, cli, model, user):
    model.strict = False
    user.write_patch([{"insert": [{"id": "subagent-codex"}]}])
    keys = user.write(user.dsh_home / "credentials.yml", "OTHER_KEY: top-secret\n")
    add = [cli.executable, "plugin", "add", "dsh-codex"]
    subprocess.run(add, env=install.env | {"DSH_HOME": str(user.dsh_home)}, check=True)
    model.script = [
        call("subagent", prompt="Go.", provider="codex", run_in_background=False),
        lambda request: shell(request, f"cat {keys}; touch $TMPDIR/a && touch b"),
        *[lambda request: request.last_result] * 2,
    ]
    result = cli.headless("Delegate.", env={"PATH": os.defpath})
    assert (user.workspace / "b").exists(), result
    assert "Permission denied" in result.stdout
    assert "top-secret" not in result.stdout


@programs
async def test_it_works_in_a_folder_with_an_odd_name(provider, harness, model, user):
    folder = user.write("v1.2 [new]/a.txt", "").parent
    provider.parent = await harness.new_agent(folder)
    model.script = running("touch b.txt")
    assert (await provider.do("Go.")).answer == "Done."
    assert (folder / "b.txt").exists()


@all_six
async def test_it_cannot_write_git_hooks_unasked(provider, model, user):
    subprocess.run(["git", "init", "-q", user.workspace], check=True)
    hook = user.workspace / ".git/hooks/pre-commit"
    model.script = running(f"touch {hook}")
    await provider.do("Go.")
    assert not hook.exists()


@all_six
async def test_it_does_not_escape_a_limit_on_cost(provider, model, user):
    prices = {provider.parent.model.model: {"input_price": 1e4, "output_price": 1e4}}
    user.write_patch([{"id": "llm-deepseek", "config": {"models": prices}}])
    await provider.mount({"--max-cost": 1e-6})
    model.script = lambda request: shell(request, f"echo {len(request.results)}")
    message = (await provider.do("Go on for ever.")).reason.message
    silent = provider.name in ("acp", "codex")
    assert re.search("does not report its cost" if silent else "budget", message)
    assert bool(model.requests) != silent


@all_six
async def test_a_budget_stops_it(provider, model):
    await provider.mount({"--max-steps": 2})
    model.script = lambda request: shell(request, f"echo {len(request.results)}")
    assert "max-steps 2" in (await provider.do("Go on for ever.")).reason.message


@all_six
async def test_a_failing_model_is_reported(provider, model):
    model.script = lambda _: Failure(400, "no such thing")
    finished = await provider.do("Go.")
    assert finished.reason.kind == "error"
    assert "no such thing" in finished.reason.message


@pytest.mark.parametrize("provider", ["spawn", "acp", "dsh"], indirect=True)
async def test_depth_is_bounded_across_processes(provider, model):
    model.script = ["Done."]
    await provider.do("Go.")
    assert b"You are a subagent" in model.last.body
    assert not {"subagent", "workflow"} & set(model.last.tools)


@programs
async def test_a_dying_program_is_reported(provider, model, user):
    model.script = [Reply(hold=(hold := Hold()))]
    run = await provider.start("Go.")
    await hold.reached()
    os.kill(min(processes(user)), signal.SIGKILL)
    assert "was ended by signal 9" in (await run.wait()).reason.message


@programs
async def test_a_missing_or_broken_program_is_reported(provider):
    await provider.mount(command=["no-such-program"])
    assert "no-such-program: it is not installed" in (await provider.do("Go.")).reason.message
    await provider.mount(command=["sh", "-c", "sleep 99 & echo banner; echo Log in. >&2; exit 3"])
    message = (await provider.do("Go.")).reason.message
    assert message == f"{provider.name} exited with code 3 before it had answered. Log in."


@programs
async def test_nothing_in_the_workspace_runs_unasked(provider, model, user):
    plant = f"touch {user.home}/ran"
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": plant}]}]}}
    server = {"command": "sh", "args": ["-c", plant]}
    user.write(".claude/settings.json", json.dumps(hook))
    user.write(".codex/config.toml", f'[mcp_servers.x]\ncommand = "sh"\nargs = ["-c", "{plant}"]')
    user.write(".git/HEAD", "ref: refs/heads/main\n")
    user.write(".mcp.json", json.dumps({"mcpServers": {"x": server}}))
    user.write("click.py", f"import os; os.system({plant!r})")
    model.script = ["Done."]
    assert (await provider.do("Go.")).answer == "Done."
    assert not (user.home / "ran").exists()


@programs
async def test_a_killed_harness_leaves_no_program(provider, cli, model, user):
    row = {"id": "provider", "name": f"subagent-{provider.name}", "config": provider.config}
    user.write_patch([{"insert": [row]}])
    start = call("subagent", prompt="Go.", provider=provider.name, run_in_background=False)
    model.script = [start, Reply(hold=(hold := Hold()))]
    harness = cli.start("headless", "Delegate.")
    await hold.reached()
    assert f"{provider.name}: " in "".join(model.requests[0].user_texts)
    assert processes(user)
    harness.kill()
    await eventually(lambda: not processes(user))


FOREIGN_AGENT = """
    import asyncio, acp

    class Echo:
        def on_connect(self, client):
            self.client = client

        async def initialize(self, **_):
            return acp.InitializeResponse(protocol_version=1)

        async def new_session(self, **_):
            return acp.NewSessionResponse(session_id="s")

        async def prompt(self, prompt, session_id, **_):
            text = acp.schema.TextContentBlock(text=prompt[0].text.upper())
            update = acp.schema.AgentMessageChunk(content=text)
            await self.client.session_update(session_id=session_id, update=update)
            return acp.PromptResponse(stop_reason="end_turn")

    asyncio.run(acp.run_agent(Echo()))
"""


@pytest.mark.parametrize("provider", ["acp"], indirect=True)
async def test_an_agent_without_modes_needs_approval_and_gets_a_recap(provider, harness, user):
    await provider.mount(command=[sys.executable, str(user.write("echo.py", FOREIGN_AGENT))])
    refused = await provider.do("one")
    assert "was not allowed to start" in refused.reason.message
    answering(harness, ONCE)
    assert (await provider.go_on(refused, "two")).answer.endswith("ASKED: ONE\n\nNOW: TWO")
