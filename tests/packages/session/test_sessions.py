"""The log, its projections, and the promise that a session always reopens."""

import json
import os
import resource
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from dsh.agent import Agents
from dsh.core import DshError
from dsh.history import History, Progress
from dsh.session import Record, Sessions, session_event
from dsh.testing import Reply, call

FORMAT_1 = Path(__file__).with_name("format-1.jsonl")


class Noted(Record, frozen=True):
    TYPE = "test/noted"
    text: str


class Notes:
    READS = (Noted,)

    def __init__(self):
        self.texts = []

    def apply(self, event):
        self.texts.append(event.data.text)


@pytest.fixture
async def sessions(harness):
    await harness.start(agent=False)
    return harness.get(Sessions)


@pytest.fixture
async def log(harness, model, user):
    """The closed log of a turn with two calls. The model then answers whatever it accepts."""
    user.write("a.txt", "text")
    calls = [call("read", file_path="a.txt"), call("write", file_path="b.txt", content="b")]
    model.script = [Reply("Looking.", calls, reasoning="hm"), "Done."]
    assert (await harness.run("the task")).succeeded
    await harness.agent.close()
    (user.workspace / "b.txt").unlink()
    model.script = lambda _: "Again."
    return user.logs[0]


def test_projections_are_incremental_and_the_same_after_reopening(sessions):
    texts = [f"{n}\n\u2028\0é" for n in range(200)]
    with closing(sessions.create("/w")) as session:
        for text in texts:
            session.append(Noted(text))
            assert session.project(Notes).texts[-1] == text
        assert session.project(Notes).texts == texts
    with closing(sessions.open(session.id)) as again:
        assert (again.project(Notes).texts, again.latest(Noted).text) == (texts, texts[-1])
        with pytest.raises(DshError, match="not open for writing"):
            again.append(Noted("no"))
        with closing(sessions.create("/w", fork=(again, 2))) as fork:
            assert fork.append(Noted("own")).seq == 2
            assert fork.project(Notes).texts == [*texts[:2], "own"]


async def test_an_event_is_on_disk_before_listeners_hear_it_in_order(sessions, harness):
    heard = []

    @harness.ctx.on(session_event)
    def echo(session, event):
        if event.data.text == "first":
            session.append(Noted("second"))

    @harness.ctx.on(session_event)
    def listen(session, event):
        heard.append((event.data.text, event.data.text in session.journal.path.read_text()))

    with closing(sessions.create("/w")) as session:
        session.append(Noted("first"))
    assert heard == [("first", True), ("second", True)]


def test_the_log_holds_only_well_formed_text(sessions):
    with closing(sessions.create("/w")) as session:
        assert session.append(Noted("\ud83d\ude00 \udcff")).data.text == "😀 \ufffd"
    assert "😀 \ufffd" in session.journal.path.read_text("utf-8")


def test_a_full_disk_leaves_no_half_line(sessions):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(sessions.create("/w")) as session:
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
        try:
            with pytest.raises(DshError, match="cannot write"):
                session.append(Noted("x" * 2**21))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        session.append(Noted("after"))
    with closing(sessions.open(session.id)) as again:
        assert (again.project(Notes).texts, again.damaged) == (["after"], [])


def test_ids_are_checked_unique_and_found_by_prefix(sessions):
    for session_id in ("abc", "abd"):
        sessions.create("/w", session_id=session_id).close()
    assert sessions.find("abc") == "abc"
    for mistake, words in [
        (lambda: sessions.find("ab"), "2 sessions start with"),
        (lambda: sessions.find("abe"), "Did you mean"),
        (lambda: sessions.create("/w", session_id="../x"), "cannot be a session id"),
        (lambda: sessions.create("/elsewhere", session_id="abc"), "already a session"),
    ]:
        with pytest.raises(DshError, match=words):
            mistake()


async def test_a_crash_at_any_point_leaves_a_session_that_goes_on(log, harness, model, user):
    lines = log.read_bytes().splitlines(keepends=True)
    for count, line in enumerate(lines):
        for torn in (b"", line[: len(line) // 2]):
            log.write_bytes(kept := b"".join(lines[:count]))
            with log.open("ab") as file:
                file.write(torn)
            agent = await harness.resume(log.stem)
            assert (await harness.run("go on")).answer == "Again."
            assert log.read_bytes().startswith(kept)
            assert not torn or torn in log.with_suffix(".torn").read_bytes()
            assert agent.session.damaged == []
            assert len(harness.events("turn/start")) == len(harness.events("turn/end"))
            assert not (user.workspace / "b.txt").exists(), "a call was run again"
            await agent.close()


async def test_a_crash_tells_the_model_which_calls_had_begun(log, harness, model):
    text = log.read_text()
    log.write_text(text[: text.index("\n", text.index('"tool/call"')) + 1])
    await harness.resume(log.stem)
    await harness.run("go on")
    begun, waiting = model.last.results.values()
    assert "outcome is unknown" in begun
    assert "not started" in waiting
    assert harness.events("turn/end")[0]["data"]["reason"] == {"kind": "interrupted"}


@pytest.mark.parametrize("damage", [b"\0\xff{", b'{"type":"%b","seq":1,"time":0,"data":7}'])
async def test_any_damaged_line_is_skipped_kept_and_named(log, harness, damage):
    lines = log.read_bytes().splitlines()
    for index, line in enumerate(lines):
        broken = damage.replace(b"%b", json.loads(line)["type"].encode())
        log.write_bytes(original := b"\n".join([*lines[:index], broken, *lines[index + 1 :], b""]))
        agent = await harness.resume(log.stem)
        assert (await harness.run("go on")).answer == "Again."
        assert log.read_bytes().startswith(original)
        if b"\0" in damage or b'"assistant/message"' in broken:
            assert harness.events("notice")[-1]["data"]["text"].endswith(f": {index + 1}.")
        await agent.close()


async def test_events_of_a_plugin_that_is_gone_are_kept(log, harness):
    event = {"type": "gone/event", "seq": 900, "time": 0, "data": {"a": [1]}}
    with log.open("a") as file:
        file.write(json.dumps(event) + "\n")
    await harness.resume(log.stem)
    assert (await harness.run("go on")).succeeded
    assert harness.events("gone/event", "notice") == [event]


async def test_a_newer_format_is_refused_untouched(log, harness):
    log.write_bytes(newer := log.read_bytes().replace(b'"version":1', b'"version":99', 1)[:-3])
    with pytest.raises(DshError, match=r"log format 99.*Upgrade dsh"):
        await harness.resume(log.stem)
    assert log.read_bytes() == newer


async def test_a_workspace_whose_name_is_not_utf8_can_be_continued(harness, model, user):
    (folder := user.folder / os.fsdecode(b"caf\xe9")).mkdir()
    await harness.start()
    model.script = ["done"]
    await (await harness.new_agent(folder)).run("task")
    await harness.agent.close()
    assert (await harness.get(Agents).open(folder, resume=None, latest=True)).cwd == str(folder)


async def test_a_log_of_format_1_always_opens_whole(sessions, harness, model, user):
    """Never regenerate or edit that file: it stands for what users have stored."""
    (folder := user.dsh_home / "history/00000000-project").mkdir(parents=True)
    shutil.copy(FORMAT_1, folder / "format-1.jsonl")
    agent = await harness.get(Agents).open(user.workspace, resume="format-1", latest=False)
    session = agent.session
    known = {kind.TYPE: kind for kind in Record.__subclasses__() if hasattr(kind, "TYPE")}
    assert len(session) >= len(FORMAT_1.read_bytes().splitlines()) - 1
    assert len(list(session.read(*known.values()))) == sum(it in known for it in session.types)
    assert session.damaged == []
    assert session.project(Progress).turn == 3
    said = [message.text for message in session.project(History).messages]
    assert "What does the note say?" in said

    model.script = ["Still here."]
    assert (await agent.run("Again?")).answer == "Still here."
    replies = [it for it in model.last.messages if it["role"] == "assistant"]
    assert replies[0]["reasoning_content"] == "I should read it."
    assert "你好 😀" in next(iter(model.last.results.values()))
