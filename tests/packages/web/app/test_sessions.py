import asyncio
import json
import re

from dsh.agent import Agents
from dsh.testing import Hold, Reply, call


async def test_looking_at_a_session_leaves_it_to_other_processes(site, model, cli, user):
    model.script = ["First answer.", "Second answer."]
    await asyncio.to_thread(cli.headless, "An older task")
    (log,) = user.logs
    before = log.read_bytes()
    await site.start()
    home = await site.tab()  # its unused session must not stand in the way of --continue
    await home.shows("An older task")
    tab = await site.tab(f"/s/{log.stem}")
    await tab.shows("First answer.")
    assert log.read_bytes() == before
    assert (await asyncio.to_thread(cli.headless, "--continue", "More")).code == 0
    await tab.shows("Second answer.")


async def test_several_sessions_run_at_once_and_the_list_shows_which(site, model):
    hold = Hold()
    model.script = lambda _: Reply("Done.", hold=hold)
    await site.start()
    tabs = [(await site.chat(f"Task {number}"))[0] for number in range(3)]
    await hold.reached(3)
    for number in range(3):
        await tabs[0].shows(f"Task {number}")
    assert tabs[0].html.count('class="spinner" role="img"') == 3
    hold.release()
    for tab in tabs:
        await tab.shows("Done.")


async def test_search_rename_export_fork_and_delete(site, model, user):
    model.script = ["关于独角兽的回答 unicorn", "Later answer."]
    await site.start()
    tab, session = await site.chat("First task")
    await tab.shows("Cache hits")
    first_reply = await tab.form("session.fork"), re.search(r'name="seq" value="(\d+)"', tab.html)
    await site.act("chat.send", session=session, text="Second task")
    await tab.shows("Later answer.")
    await site.act("session.rename", session=session, title="A <new> name")
    await tab.shows("A <new> name")
    for query, found in (
        ("独角兽", "A <new> name"),
        ("dragon", "Nothing matches."),
        ('"(', "Give words"),
    ):
        await (await site.tab(f"/settings?find={query}")).shows(found)
    assert b"unicorn" in await site.act("session.export", session=session, format="markdown")
    log = await site.act("session.export", session=session, format="jsonl")
    assert [json.loads(line) for line in log.splitlines()[1:]] == user.events()

    await tab.go((await site.act("session.fork", seq=first_reply[1][1], **first_reply[0]))["go"])
    assert "unicorn" in tab.text
    assert "Later answer." not in tab.text
    await tab.go(f"/s/{session}")
    await site.act("session.delete", session=session)
    await tab.shows("there is no session")
    assert session not in [it.stem for it in user.logs]


async def test_a_rewind_does_what_its_preview_showed_and_can_be_undone(site, model, user):
    model.script = [call("write", file_path="a.txt", content="made\n"), "Written."]
    await site.start()
    tab, session = await site.chat("Write it")
    await site.harness.get(Agents).live[session].idle()
    await tab.go(f"/s/{session}?rewind=1")
    await tab.shows("delete a.txt")
    stale = await tab.form("session.rewind")
    (file := user.workspace / "a.txt").write_text("mine\n")
    assert "have changed" in await site.refusal("session.rewind", **stale)
    await tab.go(f"/s/{session}")
    await tab.go(f"/s/{session}?rewind=1")
    await tab.shows("Overwrite it anyway")
    reply = await site.act(
        "session.rewind", overwrite=["a.txt"], **await tab.form("session.rewind")
    )
    assert (reply["draft"], file.exists()) == ("Write it", False)
    await tab.go(reply["go"])
    assert 'class="step rewound"' in tab.html
    await tab.go(f"/s/{session}?rewind=undo")
    await site.act("session.rewind", **await tab.form("session.rewind"))
    assert file.read_text() == "mine\n"


async def test_the_trajectory_shows_each_step_and_its_exact_request(site, model, user):
    user.write("a.txt", "a needle\n")
    model.script = [call("read", file_path="a.txt"), "Read.", "Again."]
    await site.start()
    tab, session = await site.chat("Look")
    await tab.shows("Read.")
    await site.act("chat.pick", session=session, command="preset", value="minimal")
    await site.act("chat.send", session=session, text="More")
    await tab.shows("Again.")
    page = f"/s/{session}/trajectory"
    system = " ".join(model.requests[0].json["messages"][0]["content"].split())
    for query, shown in {
        "": "2 turns 3 steps",
        "step=1&row=call-0": "file_path",
        "step=1&row=call-0&tab=result": "a needle",
        "step=1&row=call-0&tab=schema": "parameters",
        "step=1&tab=timing": "Attempts 1",
        "step=1&tab=prompt": system,
        "step=2&tab=request": "The same bytes as were sent",
        "step=2&tab=changes": "only extends the one before",
        "step=3&tab=changes": "read removed",
        "step=999&row=nothing&tab=nothing&from=999": "Step 3",
        "q=NEEDLE": "1 read a.txt",
        "q=haystack": "Nothing matches.",
    }.items():
        await (await tab.go(f"{page}?{query}")).shows(shown)
        assert 'class="note error"' not in tab.html
    body = await site.act("trajectory.request", session=session, step=2)
    assert json.loads(body) == model.requests[1].json
    await tab.go((await site.act("trajectory.fork", session=session, step=1))["go"])
    assert "a.txt" in tab.text
    assert "Read." not in tab.text


async def test_the_timeline_draws_steps_too_short_for_a_label(site, model):
    def step(number):
        return Reply(calls=[call("glob", pattern=f"{number}")], delay=0.05 if number % 3 else 0)

    model.script = [*map(step, range(24)), "Done."]
    await site.start()
    tab, session = await site.chat("Look")
    await tab.shows("Done.")
    await (await tab.go(f"/s/{session}/trajectory")).shows("25 steps")
    assert 'class="note error"' not in tab.html
