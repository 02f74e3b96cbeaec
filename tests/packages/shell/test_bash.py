import asyncio
import os
import re
from pathlib import Path

import pytest

from dsh.core import Context, plugin
from dsh.jobs import Jobs
from dsh.machine.secrets import is_secret
from dsh.session import Sessions
from dsh.testing import call, eventually
from dsh.tools import Tools, tools_output


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z" not in stat.read_text()


async def bash(harness, command, **arguments):
    return await harness.call("bash", command=command, **arguments)


async def test_output_and_endings(harness):
    for command, expected in {
        "echo a; echo b >&2; exit 2": "a\nb\n[exit code 2]",
        "cat": "(no output)",
        "kill -9 $$": "(no output)\n[killed by signal 9]",
        "yes | head -1": "y",
        f"x='{'é' * 100_000}'; echo ${{#x}} $#": "100000 0",
        "echo \0": "Error: cannot run bash: embedded null byte.",
    }.items():
        assert (await bash(harness, command)).text == expected
    assert "\\xd6\\xd0\n[Bytes" in (await bash(harness, r"printf '\xd6\xd0'")).text
    assert (await bash(harness, r"printf '\xd6\xd0'", encoding="gbk")).text == "中"


async def test_a_timeout_gives_the_output_so_far(harness):
    result = await bash(harness, "echo $$; sleep 600", timeoutMs=1000)
    pid, note = result.text.splitlines()
    assert (result.is_error, alive(pid)) == (True, False)
    assert "time limit of 1 s" in note


async def test_daemons_are_stopped_and_reported(harness):
    script = "setsid sleep 600 >/dev/null & echo $!; set -m; env -i sleep 600 & echo $!"
    *pids, note = (await bash(harness, script)).text.splitlines()
    assert [alive(pid) for pid in pids] == [False, False]
    assert "run_in_background" in note


async def test_a_cancel_keeps_the_live_output_and_ends_the_process(harness, model):
    await harness.start()
    shown = []

    @harness.ctx.on(tools_output)
    def show(text):
        shown.append(text)

    model.script = [call("bash", command="echo $$; sleep 600")]
    harness.agent.followup("Wait.")
    await eventually(lambda: shown)
    harness.agent.cancel()
    await harness.agent.idle()
    assert not alive(pid := shown[0].strip())
    assert f"so far:\\n{pid}" in str(harness.events("tool/result"))


async def test_commands_leak_no_descriptors(harness):
    await bash(harness, "true")
    before = len(os.listdir("/proc/self/fd"))
    for arguments in ({}, {"workdir": "gone"}, {"timeoutMs": 1}):
        await bash(harness, "sleep 0.02", **arguments)
    assert len(os.listdir("/proc/self/fd")) <= before


async def test_huge_output_is_spilled_and_goes_with_its_session(harness, user, model):
    model.script = ["Hello."]
    await harness.run("Hello.")
    text = (await bash(harness, "seq 100000")).text
    assert text.startswith("1\n2\n")
    assert text.endswith("\n100000")
    assert len(text) < 50_000
    path = re.search(r"whole in (.*)\]", text)[1]
    assert (await harness.call("read", file_path=path, offset=50000)).text.startswith(
        "50000: 50000"
    )
    assert (await bash(harness, f"wc -l < {path}")).text == "100000"
    first = harness.agent
    await harness.new_agent()
    assert (await harness.call("read", file_path=path)).is_error
    await first.close()
    await harness.get(Sessions).delete(first.id)
    assert not os.listdir(user.dsh_home / "spill")


async def test_a_spill_file_is_capped(harness):
    text = (await bash(harness, "head -c 70000000 /dev/zero | tr '\\0' a; echo end")).text
    path = Path(re.search(r"The first 67,108,864 bytes are in (.*)\]", text)[1])
    assert (path.stat().st_size, text[-4:]) == (64 << 20, "aend")
    path.unlink()


async def test_any_tool_is_spilled_without_splitting_a_character(harness):
    whole = "a" + "中" * 40_000

    @plugin
    def talker(ctx: Context, tools: Tools) -> None:
        @tools.register(ctx)
        async def talk() -> str:
            return whole

    await harness.start(talker)
    text = (await harness.call("talk")).text
    assert len(text.encode()) <= 50_000
    assert "\\x" not in text
    assert Path(re.search(r"whole in (.*)\]", text)[1]).read_text() == whole


@pytest.mark.parametrize(
    ("secret", "variables"),
    [
        (
            True,
            "A_API_KEY= GH_TOKEN= PGPASSWORD= AWS_SECRET_ACCESS_KEY= MYSQL_PWD= NPM__authToken=",
        ),
        (True, "DATABASE_URL=pg://u:p@h/db ROUTER=sk-0123456789abcdef"),
        (False, "PWD= OLDPWD= PATH= TOKENIZERS_PARALLELISM= GIT_CONFIG_KEY_0= GIT_AUTHOR_NAME="),
        (False, "SSH_AUTH_SOCK= https_proxy=http://u:p@h KEYBOARD= URL=http://h:80/a@b"),
    ],
)
def test_which_variables_are_secret(secret, variables):
    assert [it for it in variables.split() if is_secret(*it.split("=")) != secret] == []


async def test_a_finished_job_wakes_the_agent(harness, model, user):
    os.mkfifo(user.workspace / "go")
    model.script = [
        call("bash", command="cat go; exit 3", run_in_background=True),
        "Started.",
        call("job_output", job_id="bash-1"),
        "Finished.",
    ]
    assert (await harness.run("Go.")).answer == "Started."
    assert len(harness.get(Jobs).running(harness.agent)) == 1
    await asyncio.to_thread((user.workspace / "go").write_text, "result")
    await harness.get(Jobs).settled(harness.agent)
    assert "bash-1 [failed: exit code 3]" in model.last.user_texts[-1]
    assert model.last.last_result.endswith("\nresult")


async def test_jobs_are_listed_awaited_and_killed_by_their_owner_only(harness):
    await bash(harness, "echo $$; sleep 600", run_in_background=True)
    owner, (job,) = harness.agent, harness.get(Jobs).of(harness.agent)
    await eventually(lambda: job.output.size)
    pid = (await harness.call("job_output", job_id="bash-1")).text.splitlines()[1]
    waited = await harness.call("job_output", job_id="bash-1", wait=True, timeout_ms=5)
    assert waited.text == "bash-1 [running] echo $$; sleep 600\n(no new output)"
    assert "[killed]" in (await harness.call("job_kill", job_id="bash-1")).text
    assert not alive(pid)
    assert not owner.inbox.pending
    await harness.new_agent()
    assert (await harness.call("job_list")).text == "You have no jobs."
    assert "there is no job" in (await harness.call("job_kill", job_id="bash-1")).text


async def test_jobs_are_limited_and_end_with_their_agent(harness, model):
    model.script = ["Hello."]
    await harness.run("Hello.")
    for _ in range(10):
        await bash(harness, "echo $$; exec sleep 600", run_in_background=True)
    assert "10 jobs are running" in (await bash(harness, "true", run_in_background=True)).text
    jobs = harness.get(Jobs).of(harness.agent)
    await eventually(lambda: all(job.output.size for job in jobs))
    pids = [(await job.output.take()).strip() for job in jobs]
    await harness.resume()
    assert not any(map(alive, pids))
    assert "bash-11" in (await bash(harness, "sleep 600", run_in_background=True)).text


async def test_a_job_outlives_a_reload_of_its_providers(harness, user):
    await bash(harness, "echo $$; sleep 600", run_in_background=True)
    (job,) = harness.get(Jobs).of(harness.agent)
    await eventually(lambda: job.output.size)
    temp = (await bash(harness, "echo $TMPDIR")).text
    user.write_patch(
        [
            {"id": "subprocess-local", "config": {"pass_env": ["DEEPSEEK_API_KEY"]}},
            {"id": "sandbox-policy", "config": {"network": False}},
        ]
    )
    host = harness.host
    await host.tree.apply(host.prepare(host.rows(host.compose())))
    after = await bash(harness, "echo $TMPDIR $DEEPSEEK_API_KEY")
    assert after.text == f"{temp} {user.env['DEEPSEEK_API_KEY']}"
    assert alive(pid := (await job.output.take()).strip())
    await harness.call("job_kill", job_id=job.id)
    assert not alive(pid)
