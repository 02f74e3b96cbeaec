import re

import pytest

from dsh.session import Sessions
from dsh.testing import call
from dsh.trajectory import fork


@pytest.fixture
async def earlier(harness, model, user):
    """The ids of a session here and one elsewhere. The harness has a third."""
    await harness.start(patch=[{"id": "tool-session-query", "disabled": False}])
    model.script = [call("bash", command="echo wal$()rus"), "done", "walrus", "ready"]
    await harness.run("find the animal")
    here = harness.agent.id
    elsewhere = await harness.new_agent(user.write(user.folder / "other/f", "").parent)
    await harness.run("private")
    await harness.new_agent()
    await harness.run("hello")
    return here, elsewhere.id


async def test_they_are_opt_in(harness, model):
    model.script = ["done"]
    await harness.run("hi")
    assert not [name for name in model.last.tools if name.startswith("session_")]


async def test_from_a_search_to_the_event_and_its_call(harness, earlier):
    here, elsewhere = earlier
    text = (await harness.call("session_search", query="walrus")).text
    assert here in text
    assert elsewhere not in text
    seq = int(re.search(r"seq (\d+) tool/result", text)[1])
    read = await harness.call("session_event_read", session_id=here, seq=seq, after=1)
    assert re.fullmatch(r".* tool/result .*walrus.*\n.* step/end .*", read.text)
    trace = await harness.call("session_event_trace", session_id=here, seq=seq)
    assert re.search(r"step 1\.\nLinked: .* assistant/message\nLinked: .* tool/call$", trace.text)


async def test_filters(harness, earlier):
    async def matches(**filters):
        return earlier[0] in (await harness.call("session_search", query="walrus", **filters)).text

    assert await matches(
        event_types=["tool/result"], created_at_from="2020-01-01", event_seq_from=2
    )
    assert not await matches(event_types=["user/message"])
    assert not await matches(created_at_to="2020-01-01")
    assert not await matches(event_time_to="2020-01-01T00:00:00Z")
    assert not await matches(event_seq_to=2)
    assert not await matches(parent_session_ids=["x"])
    bad = await harness.call("session_search", query="a", created_at_to="today")
    assert "is not a time" in bad.text


async def test_a_search_of_this_session_does_not_find_itself(harness, earlier):
    assert (await harness.call("session_event_search", query="okapi")).text == "No event matches."
    assert "user/message: hello" in (await harness.call("session_event_search", query="hello")).text


async def test_the_trace_shows_forks(harness, earlier):
    sessions = harness.get(Sessions)
    copy = fork(sessions, harness.agent.session)
    assert f"Led to:\n{copy} " in (await harness.call("session_trace")).text
    from_copy = await harness.call("session_trace", session_id=copy)
    assert f"nearest first:\n{harness.agent.id} " in from_copy.text


async def test_another_workspace_is_out_of_sight(harness, earlier):
    _, elsewhere = earlier
    for tool, arguments in {
        "session_event_search": {"query": "private"},
        "session_event_read": {"seq": 1},
        "session_event_trace": {"seq": 1},
        "session_trace": {},
    }.items():
        result = await harness.call(tool, session_id=elsewhere, **arguments)
        assert (result.is_error, "this workspace has no session" in result.text) == (True, True)
    named = await harness.call("session_search", query="private", session_ids=[elsewhere])
    assert named.text == "No other session matches."
