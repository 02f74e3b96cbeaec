import os

import pytest

from dsh.approval import ONCE, Decision, approval_request
from dsh.testing import call, eventually

ON = [{"id": "tool-bash-persistent", "disabled": False}]


@pytest.fixture
async def bash(harness):
    await harness.start(patch=ON)

    async def run(command, **more):
        return (await harness.call("bash", command=command, **more)).text

    return run


async def test_state_stays(bash, workspace):
    assert await bash("mkdir é; cd é; x='a\nb'; f() { echo \"$x!\"; }; PS1=noise") == "(no output)"
    assert await bash("f; pwd >&2; printf end") == f"a\nb!\n{workspace}/é\nend"


@pytest.mark.parametrize(
    "command",
    ["echo 'open", "if", "cat", "read y", "exec >/dev/null 2>&1", "set -u; $nothing", "set -xv"],
)
async def test_no_command_wedges_the_shell(bash, command):
    await bash("x=kept")
    await bash(command)
    assert (await bash("echo $x; (exit 3)")).endswith("\n[exit code 3]")
    assert "kept" in await bash("echo $x")


async def test_a_new_shell_never_runs_a_command_in_another_folder(bash, workspace):
    await bash("mkdir build; cd build")
    for _ in range(2):
        assert f"starts in {workspace}/build," in await bash("exit")
    await bash('rmdir "$PWD"; exit')
    assert "was not run" in await bash("touch stray")
    assert await bash("pwd; ls") == str(workspace)


async def test_a_timeout_interrupts_the_command_and_keeps_the_shell(bash):
    await bash("x=kept")
    for loop in ("sleep 300", "while :; do :; done", "while :; do sleep 1; done"):
        text = await bash(f"echo so far; {loop}; echo after", timeoutMs=300)
        assert "time limit of 0.3 s" in text
        assert "after" not in text
        assert await bash("echo $x") == "kept"


async def test_a_cancel_does_too(bash, harness, model, workspace):
    model.script = [call("bash", command="x=kept; touch began; sleep 300; touch after")]
    harness.agent.followup("Go.")
    await eventually((workspace / "began").exists)
    harness.agent.cancel()
    await harness.agent.idle()
    assert await bash("echo $x; ls") == "kept\nbegan"


async def test_after_an_exit_a_new_shell_starts_in_the_same_folder(bash, workspace):
    await bash("mkdir sub; cd sub; x=gone")
    text = await bash("exit 7")
    assert "exit code 7" in text
    assert "The shell has ended" in text
    assert await bash("pwd; echo ${x:-unset}") == f"{workspace}/sub\nunset"


async def test_large_input_and_output(bash):
    assert await bash(f"wc -c <<'E'\n{'é' * 100_000}\nE") == "200001"
    text = await bash("seq 500000")
    assert text.endswith("\n500000")
    assert "is left out" in text


async def test_leave_for_one_command_does_not_widen_the_shell(bash, harness, user):
    @harness.ctx.on(approval_request)
    async def allow():
        return Decision(ONCE)

    await bash("mkdir sub; cd sub")
    wide = await bash(f"pwd; touch {user.home}/a", sandbox_permissions="danger-full-access")
    assert wide == f"{user.workspace}/sub"
    assert "exit code 1" in await bash(f"touch {user.home}/b")
    assert [(user.home / it).exists() for it in "ab"] == [True, False]


async def test_what_it_left_running_ends_with_the_agent(bash, harness, workspace):
    await bash("mkfifo held; sleep 300 3<>held & exec 4<held; exec 4<&-")
    os.close(os.open(workspace / "held", os.O_WRONLY | os.O_NONBLOCK))
    await harness.agent.close()
    with pytest.raises(OSError, match="No such device"):
        os.open(workspace / "held", os.O_WRONLY | os.O_NONBLOCK)


def test_through_the_command(cli, model, user):
    user.write_patch(ON)
    model.script = [call("bash", command="x=42"), call("bash", command="echo $x"), "Done."]
    assert cli.headless("Go.").code == 0
    assert model.last.last_result == "42"


@pytest.mark.counterpart
async def test_real_powershell(harness, install, user):
    program = install.conda("powershell") / "bin/pwsh"
    await harness.start(
        patch=[{"id": "tool-pwsh", "disabled": False, "config": {"program": program}}]
    )

    async def pwsh(command, **more):
        return (await harness.call("pwsh", command=command, **more)).text

    assert await pwsh("""'it''s "界"'; 1..3 | % { $_ * 2 } # note""") == 'it\'s "界"\n2\n4\n6'
    assert "Name" in await pwsh("[pscustomobject]@{ Name = 'a' }; sh -c 'exit 0'")
    assert (await pwsh("sh -c 'exit 7'")).endswith("[exit code 7]")
    assert (await pwsh("exit 5")).endswith("[exit code 5]")
    for broken in ("Get-Item nothing", "if (", "throw 'nothing'", "Read-Host"):
        text = await pwsh(broken)
        assert text.endswith("[exit code 1]")
        assert "\x1b" not in text
        assert "FromBase64" not in text
    assert await pwsh(f"'{'x' * 200_000}'.Length") == "200000"
    await pwsh(f"Set-Content inside a; Set-Content {user.home}/outside a")
    assert (user.workspace / "inside").exists()
    assert not (user.home / "outside").exists()
    assert "time limit" in await pwsh("Start-Sleep 300", timeoutMs=500)
    await pwsh("'late'", run_in_background=True)
    assert "late" in (await harness.call("job_output", job_id="pwsh-1", wait=True)).text
