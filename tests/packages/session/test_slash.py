import asyncio

import pytest
from PIL import Image as Picture

from dsh.commands import Commands
from dsh.core import DshError
from dsh.questions import Answer, question_asked
from dsh.testing import call
from dsh.workplace import PermissionSet


class Screen:
    """A person who picks the options that start with the given words."""

    def __init__(self, harness):
        self.agent, self.harness = harness.agent, harness
        self.picks, self.documents = [], []
        self.draft = ""
        harness.ctx.on(question_asked)(self.answer)

    async def switch_to(self, agent):
        self.agent = agent

    def put_back(self, message):
        self.draft = message

    async def answer(self, questions, document):
        self.documents.append(document)
        pick, (question,) = self.picks.pop(0), questions
        labels = [option.label for option in question.options if option.label.startswith(pick)]
        return [Answer(question.id, tuple(labels[:1]))]

    async def type(self, line, *picks):
        self.picks = list(picks)
        shown = await self.harness.get(Commands).run(line, self.agent, self)
        assert self.picks == []
        return shown


@pytest.fixture
async def screen(harness, model):
    await harness.start(flags={"--permission": "danger-full-access"})
    model.script = [call("bash", command="echo 1 | tee a b"), "one"]
    await harness.run("first")
    model.script = [call("bash", command="echo 2 | tee a b c"), "two"]
    await harness.run("second")
    return Screen(harness)


def contents(workspace):
    return {path.name: path.read_text().strip() for path in workspace.iterdir()}


async def test_rewind_previews_confirms_and_undoes(screen, workspace):
    assert await screen.type("/rewind", "Turn 2", "Cancel") == "Nothing was changed."
    assert "- restore a\n- restore b\n- delete c" in screen.documents[-1]
    assert "-2\n+1" in screen.documents[-1]
    assert contents(workspace) == {"a": "2", "b": "2", "c": "2"}
    await screen.type("/rewind 2", "Conversation and files")
    assert screen.draft == "second"
    assert contents(workspace) == {"a": "1", "b": "1"}
    await screen.type("/rewind undo", "Conversation and files")
    assert contents(workspace) == {"a": "2", "b": "2", "c": "2"}
    await screen.type("/rewind 1", "Files only")
    assert (contents(workspace), screen.agent.history.messages[-1].text) == ({}, "two")
    assert screen.draft == "second"


@pytest.mark.parametrize(
    ("picks", "left"),
    [
        (["Keep"], {"a": "mine", "b": "mine"}),
        (["Put"], {"a": "1", "b": "1"}),
        (["Choose", "b"], {"a": "mine", "b": "1"}),
        (["no answer"], {"a": "mine", "b": "mine", "c": "2"}),
    ],
)
async def test_rewind_asks_about_the_users_files(screen, user, picks, left):
    await asyncio.sleep(0.03)  # file times are coarser than the log's
    user.write("a", "mine")
    user.write("b", "mine")
    await screen.type("/rewind 2 files", "Files", *picks)
    assert contents(user.workspace) == left


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/rewind 9", "Give one of: 1, 2"),
        ("/rewind soon", "write /rewind"),
        ("/rewind undo", "no rewind to undo"),
        ("/fork 9", "Give 1 to 4"),
        ("/fork x", "write /fork"),
        ("/export a", "exists"),
    ],
)
async def test_mistakes_change_nothing(screen, user, line, message):
    before = [log.read_bytes() for log in user.logs]
    with pytest.raises(DshError, match=message):
        await screen.type(line)
    assert [log.read_bytes() for log in user.logs] == before


async def test_a_fork_gets_neither_queued_input_nor_lost_rights(screen, harness, model):
    harness.agent.send("later", wake=False)
    harness.agent.session.append(PermissionSet("read-only"))
    source = harness.agent.id
    await harness.start()  # without the flag
    screen = Screen(harness)
    screen.agent = await harness.resume(source)
    await screen.type("/fork")
    assert (screen.agent.id != source, screen.agent.inbox.pending) == (True, {})
    await screen.type("/fork 1")
    model.script = ["forked"]
    await screen.agent.run("other way")
    assert [it for it in model.last.user_texts if "<context" not in it] == ["first", "other way"]
    assert screen.agent.workplace.permission == "read-only"


async def test_export_and_title(screen, workspace):
    assert await screen.type("/title A *name*") == r"Title: A \*name\*"
    for line in ("/export", "/export", "/export my log.jsonl"):
        await screen.type(line)
    assert [it.read_text()[:12] for it in workspace.glob("dsh-*.md")] == [r"# A \*name\*"] * 2
    assert (
        workspace / "my log.jsonl"
    ).read_bytes() == screen.agent.session.journal.path.read_bytes()


async def test_a_fork_keeps_what_was_changed_since_the_flags(harness, model, user):
    Picture.new("RGB", (2, 2)).save(picture := user.workspace / "a.png")
    flags = {
        "--goal": "win",
        "--plan": True,
        "--image": (picture,),
        "--model": "deepseek/deepseek-flash",
        "--preset": "code",
        "--permission": "danger-full-access",
    }
    await harness.start(flags=flags)
    screen, model.script = Screen(harness), ["a plan"]
    await harness.run("go")
    changes = ("goal clear", "plan off", "model deepseek/deepseek-v4-pro", "preset standard")
    for line in (*changes, "permission read-only"):
        await screen.type(f"/{line}")
    await screen.type("/fork")
    assert screen.agent is not harness.agent
    assert screen.agent.session.types == harness.agent.session.types
    await harness.new_agent()
    assert harness.events("plan/mode")
    assert not harness.events("goal/change", "inbox/queued")
