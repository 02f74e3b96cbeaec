import asyncio
import base64
import re

from dsh.agent import Agents
from dsh.testing import Hold, Reply, call, eventually

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It needs more."}


def file(name, data, kind=""):
    return {"name": name, "type": kind, "data": base64.b64encode(data).decode()}


async def idle(site, session):
    await site.harness.get(Agents).live[session].idle()


async def test_a_tab_that_joins_during_a_reply_shows_just_what_the_first_does(site, model):
    words = [f"w{number} " for number in range(40)]
    model.script = [Reply(words, hold=(hold := Hold(21)))]
    await site.start()
    first, session = await site.chat("Count")
    await first.shows("w18")
    second = await site.tab(f"/s/{session}")
    await second.shows("".join(words[:19]))
    await second.shows("w30", False)
    hold.release()
    for tab in (first, second):
        await tab.shows("Cache hits")
        assert re.findall(r"w\d+ ", tab.text) == words


async def test_a_message_that_is_sent_again_is_taken_once(site, model, user):
    model.script = ["Once."]
    await site.start()
    fields = await (await site.tab()).form("message")
    sends = [
        site.act("chat.send", headers={"Idempotency-Key": "k"}, text="Hi", **fields) for _ in "abc"
    ]
    assert await asyncio.gather(*sends) == [{"go": f"/s/{fields['session']}"}] * 3
    assert sum(len(user.events("inbox/queued", log=it)) for it in user.logs) == 1


async def test_steer_queue_take_back_and_stop(site, model):
    first, second = Hold(), Hold(3)
    look = Reply(calls=[call("glob", pattern="*")], hold=first)
    model.script = [look, "Steered.", Reply(["Half ", "of ", "a ", "reply"], hold=second)]
    await site.start()
    tab, session = await site.chat("Begin")
    await first.reached()
    for text, when in (("never mind", "queue"), ("next turn", "queue"), ("this turn", "steer")):
        await site.act("chat.send", session=session, text=text, when=when)
    await tab.shows("Queued next turn Steering this turn")
    assert await site.act("chat.withdraw", **await tab.form("chat.withdraw")) == {
        "draft": "never mind"
    }
    first.release()
    await tab.shows("Half")
    assert [it.json["messages"][-1]["content"] for it in model.requests[1:]] == [
        "this turn",
        "next turn",
    ]
    await site.act("chat.send", session=session, text="unsent")
    assert await site.act("chat.stop", session=session) == {"draft": "unsent"}
    await tab.shows("Interrupted.")
    assert "Half" in tab.text


async def test_an_approval_waits_for_any_tab_and_is_answered_once(site, model, user):
    make = call("bash", command="touch made", **WIDER)
    model.script = [make, make, "Done."]
    await site.start()
    tab, session = await site.chat("Make it")
    await tab.shows("Allow bash?")
    await tab.socket.close()
    tab = await site.tab(f"/s/{session}")
    assert all(it in tab.text for it in ("touch made", "Allow for this session", "Always allow"))
    asked = await tab.form("prompt.decide")
    assert "not one of" in await site.refusal("prompt.decide", choice="everything", **asked)
    await site.act("prompt.decide", choice="deny", note="Ask me again.", **asked)
    assert "already" in await site.refusal("prompt.decide", choice="once", **asked)
    await eventually(lambda: asked["id"] not in tab.html)
    again = await tab.form("prompt.decide")
    assert "Ask me again." in model.last.json["messages"][-1]["content"]
    assert not (user.workspace / "made").exists()
    await site.act("prompt.decide", choice="always", **again)
    await tab.shows("Done.")
    assert (user.workspace / "made").exists()

    await tab.go("/settings")
    await site.act("settings.forget-rule", **await tab.form("settings.forget-rule"))
    await tab.shows("When you allow something always")


async def test_a_plan_is_reviewed_and_questions_are_answered(site, model):
    options = [{"label": "red"}, {"label": "green"}, {"label": "blue"}]
    colours = {"id": "c", "question": "Which?", "options": options, "multi_select": True}
    plan = call("exit_plan_mode", plan="# The plan\n\n1. Paint")
    model.script = [call("ask_user_question", questions=[colours]), plan, "Painted."]
    await site.start()
    tab = await site.tab()
    session = (await tab.form("message"))["session"]
    await site.act("chat.pick", session=session, command="plan", value="on")
    await tab.go((await site.act("chat.send", session=session, text="Paint it"))["go"])
    asked = await tab.form("prompt.answer")
    assert "or skip" in await site.refusal("prompt.answer", **asked)
    await site.act("prompt.answer", selected={"0": ["0", "2"]}, text={"0": "matt"}, **asked)
    await tab.shows("Please review")
    assert re.search("red.*blue.*matt", model.last.json["messages"][-1]["content"], re.DOTALL)
    assert "<h1>The plan</h1>" in tab.html
    assert 'aria-pressed="true"' in tab.html
    await site.act("prompt.answer", selected={"0": ["0"]}, **await tab.form("prompt.answer"))
    await tab.shows("Painted.")
    assert 'aria-pressed="false"' in tab.html


async def test_cards_show_live_output_and_diffs_beside_todos_and_jobs(site, model, user):
    wait = "echo so $((6*7)); until [ -e go ]; do sleep 0.05; done"
    model.script = [
        call("todo_write", todos=[{"content": "Write it", "status": "in_progress"}]),
        call("write", file_path="a.txt", content="new line\n"),
        call("bash", command="echo job $((5*5)); sleep 600", run_in_background=True),
        call("bash", command=wait),
        "Finished.",
    ]
    await site.start(flags={"--permission": "danger-full-access"})
    tab, _ = await site.chat("Work")
    for text in ("so 42", "To do Write it", "job 25"):
        await tab.shows(text)
    assert '<span class="add"><i></i><i>1</i>+new line' in tab.html
    user.write("go", "")
    await tab.shows("Finished.")
    await site.act("job.kill", **await tab.form("job.kill"))
    await tab.shows("killed")


async def test_a_subagent_has_a_page_a_lane_and_its_approvals_reach_the_parent(site, model):
    parent = iter([call("subagent", description="Look around", prompt="CHILD")])
    child = iter([call("bash", command="true", **WIDER)])

    def script(request):
        is_child = "Delegate" not in str(request.json["messages"])
        return next(child, "Child's answer.") if is_child else next(parent, "Noted.")

    model.script = script
    await site.start()
    tab, session = await site.chat("Delegate")
    await tab.shows("Allow bash? Subagent")
    await site.act("prompt.decide", choice="once", **await tab.form("prompt.decide"))
    await tab.shows("Child's answer.")
    await tab.go(f"/s/{session}/trajectory")
    await tab.go(re.search(r'lane subagents.*?href="(/s/\w+)/', tab.html, re.DOTALL)[1])
    await tab.shows("This subagent has ended.")
    assert "CHILD" in tab.text


async def test_pickers_and_commands_are_the_shared_ones(site, model):
    model.script = [Reply("Never", hold=Hold())]
    await site.start()
    tab = await site.tab()
    session = (await tab.form("message"))["session"]
    for command, value in (
        ("model", "deepseek/deepseek-v4-pro"),
        ("permission", "read-only"),
        ("preset", "minimal"),
        ("preset", "standard"),
    ):
        await site.act("chat.pick", session=session, command=command, value=value)
        await eventually(lambda value=value: f'value="{value}" selected' in tab.html)
    assert await site.act("chat.send", session=session, text="/help") == {}
    await tab.shows("List the commands.")
    assert "Did you mean" in await site.refusal("chat.send", session=session, text="/modle")
    listed = (await site.act("chat.commands", session=session))["data"]
    assert "read-only" in next(it for it in listed if it["name"] == "permission")["values"]
    await tab.go((await site.act("chat.send", session=session, text="/goal Ship it"))["go"])
    await tab.shows("Goal Ship it")
    await site.act("chat.pick", session=session, command="goal", value="pause")
    await tab.shows("paused")
    assert (await eventually(lambda: model.requests))[0].model == "deepseek-v4-pro"
    assert session not in (await site.act("chat.send", session=session, text="/new"))["go"]


async def test_attachments_reach_the_model_or_are_refused_with_the_reason(site, model):
    model.script = ["Seen."]
    await site.start()
    tab = await site.tab()
    fields = await tab.form("message") | {"text": "/usr/bin is a path"}
    for bad, reason in (
        (file("a.bin", b"\xff\0"), "UTF-8"),
        (file("a.png", b"no", "image/png"), "PNG"),
    ):
        assert reason in await site.refusal("chat.send", files=[bad], **fields)
    good = [file("a.png", PNG, "image/png"), file("notes.txt", "\ufeff你好 ```".encode())]
    await tab.go((await site.act("chat.send", files=good, **fields))["go"])
    await tab.shows("Seen.")
    sent = str(model.last.json["messages"][-1])
    assert all(it in sent for it in ("/usr/bin is a path", "data:image/png", "````\\n你好 ```\\n"))
    digest = re.search(r'data-image="(\w+)"', tab.html)[1]
    assert await site.act("chat.image", digest=digest) == PNG
    assert "no longer" in await site.refusal("chat.image", digest="../credentials.yml")


async def test_a_long_session_is_drawn_in_windows_that_leave_nothing_out(site, model):
    model.strict = False
    steps = [Reply(f"s{n}.", [call("read", file_path=f"a{n}")]) for n in range(130)]
    model.script = [*steps, "s130."]
    await site.start()
    tab, session = await site.chat("Go")
    await idle(site, session)
    await tab.shows("s130.")
    seen = set()
    while True:
        numbers = [int(it) for it in re.findall(r"\bs(\d+)\.", tab.text)]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert len(numbers) <= 120
        seen.update(numbers)
        if not (earlier := re.search(r'href="([^"]+)"[^>]*>Earlier steps', tab.html)):
            break
        await tab.go(earlier[1])
    assert seen == set(range(131))
    assert "Later steps" in tab.text


async def test_a_workspace_that_cannot_start_an_agent_says_so(site, user):
    await site.start(patch=[{"id": "presets", "config": {"default": "missing"}}])
    tab = await site.tab()
    await tab.shows("there is no preset 'missing'")
    await tab.go("/?again")
    assert not user.logs


async def test_a_card_shows_output_as_a_terminal_would_and_tells_of_a_cut_diff(site, model, user):
    user.write("out", "\x1b[31mred\x1b[0m\n10%\r100%\n")
    long = "".join(f"line {it} of a long file\n" for it in range(1100))
    model.script = [
        call("bash", command="cat out"),
        call("write", file_path="f", content=long),
        "End.",
    ]
    await site.start()
    tab, _ = await site.chat("Go")
    await tab.shows("End.")
    assert "red 100%" in tab.text
    assert "more characters are in the trajectory" in tab.text
