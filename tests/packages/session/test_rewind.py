import asyncio
import os
import shutil
import sqlite3
import subprocess

import pytest

from dsh.agent import Agents
from dsh.approval import ONCE, Decision, approval_request
from dsh.core import DshError
from dsh.course import Todo, TodosWritten, todos_of
from dsh.history import Entry, HistoryEdited, Splice
from dsh.llm import Text, UserMessage
from dsh.rewind import Rewind
from dsh.session import Sessions
from dsh.testing import Hold, Reply, call
from dsh.trajectory import fork

FULL_ACCESS = {"--permission": "danger-full-access"}


def tree(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.is_file() and path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
    }


async def a_moment():
    """File times are coarser than the log's, so a person's change needs a gap around it."""
    await asyncio.sleep(0.03)


@pytest.fixture
async def turn(harness, model):
    await harness.start(flags=FULL_ACCESS)

    async def run(prompt, *commands):
        model.script = [*(call("bash", command=it) for it in commands), f"did {prompt}"]
        assert (await harness.run(prompt)).succeeded

    return run


@pytest.fixture
def go_back(harness):
    async def run(turn, what="both", overwrite=()):
        rewind, agent = harness.get(Rewind), harness.agent
        preview = await (rewind.preview(agent, turn, what) if turn else rewind.preview_undo(agent))
        return preview, await rewind.apply(agent, preview, overwrite)

    return run


def said(request):
    return [text for text in request.user_texts if "<context" not in text]


async def test_whatever_commands_did_goes_back_and_comes_again(turn, go_back, user, workspace):
    for name in ("edit.txt", "gone/deep/a.txt", "moved/b.txt", "run.sh", "to-folder", "dir/x"):
        user.write(name, f"{name}\r\n".encode())
    user.write("data.bin", b"\xff\x00")
    user.write(os.fsdecode(b"caf\xe9"), "latin")
    (workspace / "link").symlink_to("edit.txt")
    before = tree(workspace)
    await a_moment()
    await turn(
        "wreck",
        "echo new > edit.txt; rm -r gone link dir caf*; mv moved there; chmod +x run.sh",
        "rm to-folder; mkdir -p to-folder new/er; touch to-folder/f new/er/f dir; echo >> data.bin",
    )
    after = tree(workspace)

    preview, applied = await go_back(1)

    assert tree(workspace) == before
    assert (preview.conflicts, applied.failed, preview.prompt) == ([], (), "wreck")
    assert "-new\n+edit.txt" in next(it.diff for it in preview.changes if it.path == "edit.txt")
    assert (await go_back(None))[0].restored_turns == (1,)
    assert tree(workspace) == after
    await go_back(None)
    assert tree(workspace) == before


async def test_the_model_forgets_the_turns_also_after_resume(turn, go_back, harness, model):
    for prompt in ("one", "two", "three"):
        await turn(prompt, f"echo {prompt} > f")
    preview, _ = await go_back(2)
    await harness.resume()
    await turn("four")
    assert preview.dropped_turns == (2, 3)
    assert said(model.last) == ["one", "four"]
    assert [point.turn for point in harness.get(Rewind).points(harness.agent)] == [1, 4]
    with pytest.raises(DshError, match=r"no turn 2\. Give one of: 1, 4"):
        await go_back(2)
    await go_back(None)
    await turn("five")
    assert said(model.last) == ["one", "two", "three", "five"]


async def test_each_half_goes_back_alone(turn, go_back, model, workspace):
    await turn("one", "echo 1 > f")
    await turn("two", "echo 2 > f")
    await go_back(2, "files")
    await turn("three", "echo 3 >> f")
    assert (workspace / "f").read_text() == "1\n3\n"
    assert "two" in said(model.last)
    assert "put files back to an earlier state: f." in "".join(said(model.last))
    await go_back(1, "conversation")
    await turn("four")
    assert (said(model.last), (workspace / "f").read_text()) == (["four"], "1\n3\n")


async def test_the_todo_list_goes_back_with_the_conversation(turn, go_back, harness):
    await turn("one")
    session, todos = harness.agent.session, (Todo("a", "pending"),)
    session.append(TodosWritten(todos))
    await go_back(1)
    assert todos_of(session) == ()
    await go_back(None)
    assert todos_of(session) == todos


async def test_it_reaches_behind_a_compaction(turn, go_back, harness, model):
    await turn("one")
    await turn("two")
    seqs = harness.agent.history.seqs
    summary = Entry(seqs[0], UserMessage((Text("summary"),), "compaction"))
    edit = HistoryEdited("compaction", (Splice(seqs[0], seqs[-1], (summary,)),))
    harness.agent.session.append(edit)
    await go_back(2)
    await turn("three")
    assert said(model.last) == ["one", "three"]


async def test_the_users_changes_stay_unless_they_agree(turn, go_back, user, workspace):
    for name in ("both", "between", "deleted", "agent"):
        user.write(name, "old")
    await turn("one", "echo 1 | tee both agent")
    await a_moment()
    user.write("between", "mine")
    (workspace / "deleted").unlink()
    await a_moment()
    await turn("two", "echo 2 >> between; touch made")
    await a_moment()
    user.write("both", "mine")
    user.write("notes", "mine")

    preview, applied = await go_back(1, overwrite=["both"])

    assert preview.conflicts == ["between", "both", "deleted", "notes"]
    assert applied.kept == ("between", "deleted", "notes")
    now = {path.name: path.read_text() for path in workspace.iterdir()}
    assert now == {"agent": "old", "both": "old", "between": "mine2\n", "notes": "mine"}
    await go_back(None)
    assert (workspace / "both").read_text() == "mine"


async def test_a_save_while_the_model_thinks_is_the_users(turn, go_back, harness, model, user):
    model.script = [call("bash", command="touch a"), Reply("done", hold=(hold := Hold()))]
    harness.agent.followup("one")
    await hold.reached()
    await a_moment()
    user.write("b", "mine")
    with pytest.raises(DshError, match="a turn is running"):
        await go_back(1)
    hold.release()
    await harness.agent.idle()
    assert (await go_back(1))[1].kept == ("b",)


async def test_a_save_while_approval_is_awaited_is_the_users(go_back, harness, model, user):
    await harness.start()

    @harness.ctx.on(approval_request)
    async def edit_then_allow():
        await a_moment()
        user.write("b", "mine")
        await a_moment()
        return Decision(ONCE)

    wide = {"sandbox_permissions": "danger-full-access", "justification": "x"}
    model.script = [
        call("write", file_path="a", content=""),
        call("bash", command="touch c", **wide),
        "done",
    ]
    await harness.run("one")
    _, applied = await go_back(1)
    assert (applied.changed, applied.kept) == (("a", "c"), ("b",))


async def test_a_subagents_changes_go_back_with_its_parents_turn(turn, go_back, harness, model):
    await turn("one")
    child = await harness.get(Agents).create(parent=harness.agent)
    model.script = [call("bash", command="touch theirs"), "done"]
    await child.run("work")
    preview, applied = await go_back(1)
    assert (preview.conflicts, applied.changed) == ([], ("theirs",))


async def test_a_stale_preview_changes_nothing(turn, harness, user, workspace):
    await turn("one", "echo 1 > f")
    rewind, logged = harness.get(Rewind), len(harness.agent.session)
    preview = await rewind.preview(harness.agent, 1)
    user.write("f", "mine")
    with pytest.raises(DshError, match="changed since the preview"):
        await rewind.apply(harness.agent, preview)
    assert ((workspace / "f").read_text(), len(harness.agent.session)) == ("mine", logged)


async def test_what_a_snapshot_left_out_is_never_deleted(turn, go_back, user, workspace):
    user.write(".gitignore", b"\xef\xbb\xbf*.log\r\n!keep.log\r\nbuild/\r\n!\r\n[z-a]\r\n")
    user.write("sub/.gitignore", "/local\n")
    for name in ("a.log", "keep.log", "build/out", "sub/local", "hide-me", "env/pyvenv.cfg"):
        user.write(name, "old")
    user.write("large", bytes(11 << 20))
    await turn(
        "one",
        "echo hide-me > .gitignore; rm sub/.gitignore; "
        "printf new | tee a.log keep.log hide-me large env/new",
    )
    preview, applied = await go_back(1)
    assert applied.changed == (".gitignore", "hide-me", "keep.log", "sub/.gitignore")
    assert "a.log, large." in preview.notes[0]
    assert all((workspace / it).exists() for it in ("a.log", "build/out", "sub/local", "env/new"))


async def test_no_write_follows_a_link_out_of_the_workspace(turn, go_back, user, workspace):
    user.write("dir/f", "old")
    outside = user.write(user.folder / "outside/f", "theirs")
    await turn("one", "rm -r dir")
    await a_moment()
    (workspace / "dir").symlink_to(outside.parent)
    _, applied = await go_back(1, overwrite=["dir/f"])
    assert (outside.read_text(), applied.kept) == ("theirs", ("dir",))
    assert applied.failed[0].startswith("dir/f: ")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_is_neither_run_nor_touched(turn, go_back, user, workspace):
    user.write("f", "old")
    subprocess.run("git init -q && git add f", shell=True, cwd=workspace, check=True)
    ran = user.folder / "ran"
    with (workspace / ".git/config").open("a") as config:
        config.write(f'[core]\nfsmonitor = touch {ran}\n[filter "x"]\nclean = touch {ran}\n')
    user.write(".gitattributes", "* filter=x\n")
    before = tree(workspace)
    await turn("one", "echo new > f")
    await go_back(1)
    assert (tree(workspace), ran.exists()) == (before, False)


async def test_one_snapshot_a_turn_and_none_for_reading(turn, harness, model, user):
    user.write("f", "old")
    model.script = [call("read", file_path="f"), "read"]
    await harness.run("look")
    assert not (user.dsh_home / "snapshots").exists()
    await turn("change", "touch a", "touch b")
    types = [event["type"] for event in harness.events("workspace/snapshot", "tool/result")]
    assert types == ["tool/result", "workspace/snapshot", "tool/result", "tool/result"]


async def test_past_the_limit_work_goes_on_and_the_user_hears_once(turn, go_back, harness, user):
    for number in range(51):
        with user.write(f"big{number}", b"").open("wb") as sparse:
            sparse.truncate(10 << 20)
    await turn("one", "touch a")
    await turn("two", "touch b")
    (notice,) = harness.events("notice")
    assert "over 500 MiB" in notice["data"]["text"]
    with pytest.raises(DshError, match="over 500 MiB"):
        await go_back(1, "files")
    preview, _ = await go_back(1)
    assert (preview.dropped_turns, preview.changes) == ((1, 2), ())
    assert "The files stay as they are" in preview.notes[0]


async def test_deleting_a_session_deletes_what_only_it_saved(turn, go_back, harness, user):
    user.write("f", "first secret")
    await turn("one", "echo second > f")
    first, sessions = harness.agent, harness.get(Sessions)
    forked = fork(sessions, first.session)
    await harness.resume(forked)
    await turn("two", "echo third > f")
    await sessions.delete(first.id)
    (store,) = (user.dsh_home / "snapshots").iterdir()
    assert b"first secret" not in store.read_bytes()
    with pytest.raises(DshError, match="snapshot is gone"):
        await go_back(1, "files")
    await go_back(2)
    assert (user.workspace / "f").read_text() == "second\n"


async def test_old_snapshots_are_pruned(turn, go_back, user, monkeypatch):
    monkeypatch.setattr("dsh.rewind._store.KEPT", 2)
    monkeypatch.setattr("dsh.rewind._store._SLACK", 1)
    for number in range(1, 6):
        await turn(f"turn {number}", f"echo {number} > f")
    (store,) = (user.dsh_home / "snapshots").iterdir()
    blobs = sqlite3.connect(store).execute("SELECT data FROM blobs").fetchall()
    assert sorted(blobs) == [(b"2\n",), (b"3\n",), (b"4\n",)]
    await go_back(3)
    assert (user.workspace / "f").read_text() == "2\n"
