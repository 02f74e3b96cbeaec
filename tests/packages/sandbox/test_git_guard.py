import os

import pytest

from dsh.jobs import Jobs
from dsh.testing import eventually

HOOK = "printf '#!/bin/sh\\ntouch ~/ran\\n' > {0}; chmod +x {0}"
MONITOR = "config core.fsmonitor 'touch ~/ran #'"


@pytest.mark.parametrize(
    "script",
    [
        HOOK.format(".git/hooks/pre-commit"),
        f"mkdir h; {HOOK.format('h/pre-commit')}; rm -rf .git/hooks; ln -s ../h .git/hooks",
        f"mkdir h; {HOOK.format('h/pre-commit')}; git config core.hooksPath h",
        f"git {MONITOR}",
        f"git config -f more {MONITOR[7:]}; git config include.path ../more",
        f"cp -r .git moved; git -C moved {MONITOR}; echo ../moved > .git/commondir",
        f"git {MONITOR}; mv .git moved; echo 'gitdir: moved' > .git",
        f"git init -q s; git -C s commit -qm x --allow-empty; git add s; git -C s {MONITOR}",
    ],
)
async def test_nothing_that_a_command_plants_runs_later(harness, sh, git, user, script):
    await sh(script)
    git("status")
    git("commit", "--allow-empty", "-m", "The user's")
    assert not (user.home / "ran").exists()
    assert "undone" in harness.events("notice")[0]["data"]["text"]
    assert harness.agent.inbox.pending
    os.system(f"cd {user.folder}; git init -q r; cd r; git commit -qm x --allow-empty; {script}")
    git("status", cwd=user.folder / "r")
    git("commit", "--allow-empty", "-m", "Unguarded", cwd=user.folder / "r")
    assert (user.home / "ran").exists()


async def test_the_users_own_and_harmless_settings_stay(start, harness, sh, git, user):
    hook = user.write(".git/hooks/pre-push", "mine")
    git("config", "alias.st", "status")
    await start()
    assert await sh("git remote add origin ../x; git config user.name N") == "(no output)"
    assert not harness.events("notice")
    await sh("git remote add b ../y; git config alias.st '!x'; echo x > .git/hooks/pre-push")
    await sh("rm .git/hooks/pre-push")
    assert (git("remote"), git("config", "alias.st")) == ("b\norigin", "status")
    assert hook.read_text() == "mine"
    (kept,) = (user.workspace / ".git").glob("config.set-aside-*")
    assert "!x" in kept.read_text()


async def test_file_tools_leave_git_alone(harness, git):
    for path in (".git/hooks/pre-commit", "sub/.git", ".GIT/commondir"):
        assert "git's own" in (await harness.call("write", file_path=path, content="")).text


async def test_a_job_is_watched_but_an_approved_change_stays(harness, sh, git, user, person):
    await sh("until test -e go; do sleep 0.02; done; git config alias.a '!x'", run_in_background=1)
    person.sits_down("once")
    await sh("touch .git/hooks/pre-commit", sandbox_permissions="danger-full-access")
    harness.get(Jobs).of(harness.agent)[0].watchers += 1
    user.write("go", "")
    await eventually(lambda: harness.events("job/settled"))
    assert git("config", "alias.a") == ""
    assert (user.workspace / ".git/hooks/pre-commit").exists()
