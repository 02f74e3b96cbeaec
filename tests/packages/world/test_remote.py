"""What only a remote world must do, and that the tools follow it there."""

import asyncio
import getpass
import os

import pytest

from dsh.approval import ONCE, Decision, approval_request
from dsh.jobs import Jobs
from dsh.remote import _link
from dsh.remote._processes import RemoteProcess
from dsh.subprocess import Command, SpawnError, Subprocess
from dsh.testing import call, eventually, wait_until
from dsh.workplace import working_in

from .test_subprocess_contract import gone

ON = [{"id": it, "disabled": False} for it in ("tool-terminal", "tool-bash-persistent")]
FULL = {"--permission": "danger-full-access"}


@pytest.fixture(params=["e2b_world", pytest.param("ssh_world", marks=pytest.mark.counterpart)])
def far(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def text(harness):
    async def run(tool, **arguments):
        return (await harness.call(tool, **arguments)).text

    return run


async def test_every_tool_follows(far, harness, text, user, model):
    await harness.start(patch=[*far.patch, ON[0]], flags=FULL)
    await text("write", file_path="src/a.py", content="old = 1\n")
    await text("edit", file_path="src/a.py", old_string="old", new_string="new")
    assert (far.root / "src/a.py").read_text() == "new = 1\n"
    assert await text("glob", pattern="*.py") == "src/a.py"
    assert await text("grep", pattern="new") == "src/a.py\n1: new = 1"
    assert await text("bash", command="pwd; echo ${FAR_TOKEN-removed}") == f"{far.root}\nremoved"
    spilled = (await text("bash", command="seq 1000000")).partition("whole in ")[2].split("]")[0]
    assert "500000: 500000" in await text("read", file_path=spilled, offset=500_000, limit=1)
    model.script = [call("job_output", job_id="bash-1"), "Seen."]
    await text("bash", command="cat src/a.py", run_in_background=True)
    await harness.get(Jobs).settled(harness.agent)
    await harness.agent.idle()
    assert "new = 1" in model.last.last_result
    await text("terminal_open")
    assert "\na.py\n" in await text("terminal_send", sessionId="terminal-2", text="ls src")
    assert not os.listdir(user.workspace)
    await harness.close()
    await eventually(lambda: not os.listdir(far.home / "tmp"))


@pytest.mark.counterpart
async def test_a_language_server_follows(far, harness, text, install):
    command = [install.venv("ty", "basedpyright") / "bin/ty", "server"]
    config = {"servers": [{"command": command, "languages": {".py": "python"}}]}
    row = {"id": "tool-lsp", "disabled": False, "config": {**config, "diagnostics_wait": 60}}
    await harness.start(patch=[*far.patch, row], flags=FULL)
    await text("write", file_path="a.py", content="é = 1\nprint(é)\n")
    found = await text("lsp", operation="goToDefinition", file_path="a.py", line=2, character=7)
    assert found == "a.py:1:1: é = 1"
    assert "2:7: error" in await text("edit", file_path="a.py", old_string="(é", new_string="(x")


async def test_many_commands_share_the_connection(far, harness):
    await harness.start(patch=far.patch, flags=FULL)
    with working_in(harness.agent.workplace):
        spawn = harness.get(Subprocess).spawn
        processes = [await spawn(Command(["cat"], stdin=True)) for _ in range(15)]
    await asyncio.gather(*(it.write(b"%d\n" % n) for n, it in enumerate(processes)))
    assert [int(await it.stdout.readline()) for it in processes] == list(range(15))
    await harness.close()
    await eventually(lambda: all(gone(it.pid) for it in processes))


async def test_unread_output_holds_the_writer_and_nothing_else(far, harness, text):
    await harness.start(patch=far.patch, flags=FULL)
    with working_in(harness.agent.workplace):
        flood = await harness.get(Subprocess).spawn(Command(["yes"]))
    await eventually(lambda: flood.stdout._paused)
    for _ in range(5):
        assert await text("bash", command="echo free") == "free"
    assert len(flood.stdout._buffer) < 32 << 20
    assert (await flood.kill(0)).code < 0


async def test_a_cut_during_a_write_leaves_the_old_file(far, harness, text):
    await harness.start(patch=far.patch)
    await text("write", file_path="a", content="old")
    far.relay.allowance = 600_000
    result = await harness.call("write", file_path="a", content="x" * 2_000_000)
    assert result.is_error
    assert "was lost" in result.text
    assert "1: old" in await text("read", file_path="a")
    assert os.listdir(far.root) == ["a"]


async def test_a_command_whose_receipt_was_lost_may_have_run(far, harness, monkeypatch):
    await harness.start(patch=[*far.patch, *ON], flags=FULL)
    write = RemoteProcess.write

    async def unconfirmed(process, data):
        await write(process, data)
        far.relay.cut()
        await process.stdout.read()
        await write(process, b"")

    monkeypatch.setattr(RemoteProcess, "write", unconfirmed)
    assert "part of their effect" in (await harness.call("bash", command="true")).text


@pytest.mark.parametrize("more", [[], ON])
async def test_a_cut_during_a_command_is_an_error_and_ends_it(far, harness, text, more):
    await harness.start(patch=[*far.patch, *more], flags=FULL)
    running = asyncio.create_task(harness.call("bash", command="echo $$ >p; mv p pid; sleep 600"))
    await eventually((far.root / "pid").exists)
    far.relay.cut()
    assert (await running).is_error
    assert "was lost" in running.result().text
    await eventually(lambda: gone((far.root / "pid").read_text()))
    assert await text("bash", command="echo back") == "back"


async def test_a_silent_connection_counts_as_lost(far, harness, text, monkeypatch):
    monkeypatch.setattr(_link, "PING", 0.05)
    await harness.start(patch=far.patch)
    monkeypatch.setattr(_link, "SILENCE", 0.2)
    far.relay.stalled = True
    assert "no answer for" in await text("read", file_path="a")
    far.relay.cut()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"python": "no-python"}, "no-python: not found"),
        ({"workspace": "~/.profile"}, "exists|not a folder"),
    ],
)
async def test_what_keeps_it_from_starting_is_named(far, harness, change, cause):
    far.config.update(change)
    with pytest.raises(AssertionError, match=f"cannot use .*({cause})"):
        await harness.start(patch=far.patch)


def test_through_the_command_which_leaves_nothing_running(far, cli, model, user):
    user.write_patch(far.patch)
    model.script = [call("bash", command="echo $$ >p; mv p pid; sleep 600")]
    process = cli.start("headless", "--permission", "danger-full-access", "Go.")
    wait_until(lambda: (far.root / "pid").exists() or process.popen.poll() is not None)
    assert f"Working folder: {far.root}" in "".join(model.last.user_texts)
    process.interrupt()
    assert process.wait().code == 130
    wait_until(lambda: gone((far.root / "pid").read_text()))


def test_no_session_starts_without_the_machine(e2b_world, cli, model, user):
    user.write_patch(e2b_world.patch)
    result = cli.headless("Go.", env={"E2B_API_KEY": None})
    assert (result.code, model.requests) == (2, [])
    assert "set E2B_API_KEY" in result.stderr


async def test_e2b_needs_no_approval_unless_read_only(e2b_world, harness, text):
    await harness.start(patch=e2b_world.patch)
    assert await text("bash", command="echo free") == "free"
    await harness.new_agent(permission="read-only")
    assert "needs approval" in await text("bash", command="touch a")
    assert not os.listdir(e2b_world.root)


async def test_e2b_is_kept_awake(e2b_world, harness, monkeypatch):
    monkeypatch.setattr("dsh.e2b._LEASE", 1)
    await harness.start(patch=e2b_world.patch)
    await eventually(lambda: e2b_world.server.sandboxes["box0"].get("renewed") == {"timeout": 1})


async def test_e2b_finds_its_sandbox_again_or_deletes_it(e2b_world, harness, monkeypatch):
    for _ in range(2):
        await harness.start(patch=e2b_world.patch)
    assert [it["autoPause"] for it in e2b_world.server.sandboxes.values()] == [True]
    e2b_world.config["keep"] = False
    await harness.start(patch=e2b_world.patch)
    assert len(e2b_world.server.sandboxes) == 2
    await harness.close()
    assert len(e2b_world.server.sandboxes) == 1
    monkeypatch.setenv("E2B_API_KEY", "e2b_" + "1" * 40)
    with pytest.raises(AssertionError, match=r"cannot use e2b://.*Invalid API key"):
        await harness.start(patch=e2b_world.patch)


@pytest.mark.counterpart
async def test_ssh_asks_for_each_command_and_hides_secrets(ssh_world, harness, text):
    await harness.start(patch=ssh_world.patch)
    assert "sandbox does not reach ssh://" in await text("bash", command="touch a")
    with working_in(harness.agent.workplace), pytest.raises(SpawnError, match="approval"):
        await harness.get(Subprocess).spawn(Command(["touch", "a"]))
    assert "git's own files" in await text("write", file_path=".git/hooks/a", content="")
    assert not os.listdir(ssh_world.root)
    (ssh_world.home / ".netrc").write_text("hush")
    assert "may hold secrets" in await text("read", file_path="~/.netrc")
    assert ".netrc" not in await text("grep", pattern="^hush", path="~")

    @harness.ctx.on(approval_request)
    async def allow():
        return Decision(ONCE)

    assert await text("bash", command="echo ${SSH_AUTH_SOCK-no agent}") == "no agent"


@pytest.mark.counterpart
async def test_ssh_checks_the_host_key(ssh_world, harness, user):
    keys, port = user.home / ".ssh", ssh_world.relay.port
    right, wrong = (keys / "known_hosts").read_text(), (keys / "id_ed25519.pub").read_text()
    for known in (f"[127.0.0.1]:{port} {wrong}", "", None):
        (keys / "known_hosts").unlink() if known is None else user.write(
            keys / "known_hosts", known
        )
        with pytest.raises(AssertionError, match="host key is not in known_hosts"):
            await harness.start(patch=ssh_world.patch)
    user.write(keys / "known_hosts", right)
    alias = f"Host box\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n"
    user.write(keys / "config", alias)
    ssh_world.config.update(host="box", port=None)
    await harness.start(patch=ssh_world.patch)
    user.write(keys / "config", f"{alias} UserKnownHostsFile none\n")
    with pytest.raises(AssertionError, match="turns host key checks off"):
        await harness.start(patch=ssh_world.patch)
    user.write(keys / "config", alias)
    (keys / "id_ed25519").unlink()
    with pytest.raises(AssertionError, match="accepted no key"):
        await harness.start(patch=ssh_world.patch)
