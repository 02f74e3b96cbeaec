"""Terminals and the persistent shell under each backend."""

import pytest


@pytest.fixture
async def started(start, user):
    user.write_patch(
        [{"id": it, "disabled": False} for it in ("tool-terminal", "tool-bash-persistent")]
    )
    await start()


async def test_the_persistent_shell_is_confined_and_outlives_a_timeout(started, sh, user):
    assert "sandbox may have blocked" in await sh(f"x=kept; touch {user.home}/outside")
    assert (await sh("sleep 300", timeoutMs=300)).split("[Stopped at")[0].strip() == "(no output)"
    assert await sh("echo $x") == "kept"
    assert not (user.home / "outside").exists()


async def test_a_terminal_is_confined_and_has_job_control(started, harness, user):
    async def terminal(tool, **arguments):
        return (await harness.call(f"terminal_{tool}", sessionId="t", **arguments)).text

    assert "job control" not in (await harness.call("terminal_open", name="t")).text
    assert "sandbox may have blocked" in await terminal("send", text=f"touch {user.home}/outside")
    assert not (user.home / "outside").exists()
    await terminal("send", text="sh -c \"printf 'ready: '; sleep 300\"")
    assert "exit code 130" in await terminal("signal", signal="SIGINT")
