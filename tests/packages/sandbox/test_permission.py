import asyncio
import json
import os

import pytest

from dsh.commands import Commands
from dsh.core import DshError
from dsh.llm import Call
from dsh.subprocess import Subprocess
from dsh.tools import Tools
from dsh.workplace import World

FULL = {"sandbox_permissions": "danger-full-access", "justification": "It lives there."}


async def test_escalation_is_asked_for_and_lasts_one_call(harness, sh, user, person):
    assert "nobody is here" in await sh("touch ~/a", **FULL)
    person.sits_down("deny")
    assert "denied" in await sh("touch ~/a", **FULL)
    assert not (user.home / "a").exists()
    person.says = "once"
    await sh("touch a", workdir="~", **FULL)
    assert (user.home / "a").exists()
    assert "denied" in await sh("rm ~/a")
    request = person.asked[-1]
    assert (request.command, request.reason) == ("cd '~' && touch a", "It lives there.")
    assert request.grant == "danger-full-access"


async def test_an_edit_is_approved_by_its_diff_and_real_path(harness, user, person):
    await harness.start()
    person.sits_down("once")
    (user.workspace / "link").symlink_to(file := user.write(user.home / "rc", "old\n"))
    edit = {"file_path": "link", "old_string": "old", "new_string": "new"}
    assert "have not read" in (await harness.call("edit", **edit, **FULL)).text
    await harness.call("read", file_path="link")
    assert "outside the workspace" in (await harness.call("edit", **edit)).text
    await harness.call("edit", **edit, **FULL)
    (request,) = person.asked
    assert (request.path, file.read_text()) == (str(file), "new\n")
    assert request.detail.endswith("-old\n+new\n")


async def test_a_hard_link_to_the_outside_is_not_written(harness, user):
    os.link(cached := user.write(user.home / "cached", "old"), user.workspace / "f")
    await harness.call("read", file_path="f")
    assert "hard link" in (await harness.call("write", file_path="f", content="new")).text
    assert cached.read_text() == "old"


async def test_asking_for_what_it_has_is_no_error(harness, sh):
    for preset in ("workspace-write", "read-only"):
        assert await sh("echo ok", sandbox_permissions=preset) == "ok"
    assert not harness.events("approval/asked")


@pytest.mark.parametrize("change", [{"config": {"backend": "none"}}, {"disabled": True}])
async def test_with_no_sandbox_each_command_asks(harness, sh, user, person, change):
    await harness.start(patch=[{"id": "sandbox", **change}])
    assert "unconfined" in await sh("touch f")
    person.sits_down("once")
    assert [await sh("ls"), await sh("echo a > f")] == ["(no output)"] * 2
    assert (await harness.call("glob", pattern="*")).text == "f"
    assert len(person.asked) == 2


async def test_without_the_policy_that_asks_nothing_runs_unconfined(harness, sh, user):
    await harness.start(patch=[{"id": it, "disabled": True} for it in ("sandbox", "permission")])
    assert "no sandbox is mounted" in await sh("touch f", **FULL)
    assert not os.listdir(user.workspace)


async def test_a_remote_world_asks_unless_it_is_disposable(harness, sh):
    await harness.start()
    harness.get(Subprocess).world = World("ssh://box")
    assert "does not reach ssh://box" in await sh("true")
    harness.get(Subprocess).world = World("e2b", disposable=True)
    assert await sh("echo ok") == "ok"


async def test_a_subagent_has_no_more_than_its_parent(harness, sh, user, person):
    await harness.start(flags={"--permission": "read-only"})
    await harness.new_agent(parent=harness.agent, permission="danger-full-access")
    assert "denied" in await sh("touch f")
    person.sits_down("once")
    await sh("touch f; touch ~/g", sandbox_permissions="workspace-write")
    assert len(person.asked) == 1
    assert ((user.workspace / "f").exists(), (user.home / "g").exists()) == (True, False)


async def test_the_command_sets_the_preset_and_the_model_is_told(harness, model):
    model.script = ["One.", "Two."]
    await harness.run("a")
    commands = harness.get(Commands)
    await commands.run("/permission read-only", harness.agent, None)
    with pytest.raises(DshError, match="Did you mean 'read-only'"):
        await commands.run("/permission readonly", harness.agent, None)
    await harness.resume()
    assert "`read-only` (current)" in await commands.run("/permission", harness.agent, None)
    await harness.run("b")
    assert model.last.extends(model.requests[0])
    assert any("Permission: read-only" in it for it in model.last.user_texts[-3:])


async def test_sessions_in_one_process_keep_their_own_folder_and_rights(harness, user):
    await harness.start()
    presets = {"a": "workspace-write", "b": "workspace-write", "c": "read-only"}
    presets["d"] = "danger-full-access"
    agents = {}
    for name, preset in presets.items():
        folder = user.write(user.folder / name / "who", name).parent
        agents[name] = await harness.new_agent(folder, permission=preset)
    tools = harness.get(Tools)

    async def act(name):
        async def run(tool, **arguments):
            prepared = tools.prepare(agents[name], Call("c", tool, json.dumps(arguments)))
            return (await tools.execute(prepared)).text

        for other in presets:
            await run("bash", command=f"touch ../{other}/sh-{name}")
            await run("write", file_path=f"../{other}/fs-{name}", content="")
            assert await run("read", file_path="who") == f"1: {name}"
        return await run("bash", command="echo $TMPDIR")

    assert len(set(await asyncio.gather(*map(act, presets)))) == 4
    for name, writers in {"a": "ad", "b": "bd", "c": "d", "d": "d"}.items():
        expected = {f"{how}-{who}" for how in ("sh", "fs") for who in writers}
        assert set(os.listdir(user.folder / name)) == {"who", *expected}
