"""The real app in a pseudo-terminal."""

import base64
import re
import shlex
import subprocess
import time

import pytest

from dsh.testing import Failure, Hold, Reply, call, wait_until

ESC, UP, DOWN, CONTROL_C, CONTROL_D = "\x1b", "\x1b[A", "\x1b[B", "\x03", "\x04"
IDLE = "Ask anything"
COLOUR = re.compile(rb"\x1b\[[0-9;]*\b(3[0-8]|9[0-7])\b[0-9;]*m")
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def app(tty):
    def start(*arguments, **options):
        terminal = tty(*arguments, **options)
        terminal.expect("flash")
        return terminal

    return start


def said(user):
    messages = [it["data"]["message"] for it in user.events("user/message")]
    return [it["content"][0]["text"] for it in messages if "source" not in it]


def finish(terminal, line, reply):
    terminal.send(line)
    terminal.expect(reply)
    terminal.expect(IDLE)


def unconfined(command):
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It must."}
    return call("bash", command=command, description="x", **wider)


def wait_for_file(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def test_a_turn_with_tools_then_exit_and_resume(app, model, user):
    user.write("a.py", "x = 1\n")
    prices = {"deepseek-flash": {"input_price": 100.0}}
    user.write_patch([{"id": "llm-deepseek", "config": {"models": prices}}])
    script = f"echo early$((1+1)); {wait_for_file('go')}; exit 3"
    model.script = [
        Reply("Looking.", [call("read", file_path="a.py")], reasoning="Start here.\nHidden rest."),
        call("edit", file_path="a.py", old_string="1", new_string="2"),
        call("bash", command=script, description="x"),
        "It is **done**.",
    ]
    terminal = app("fix the value", size=(100, 30))
    terminal.expect("│ early2")
    user.write("go", "")
    terminal.expect("It is done.")
    terminal.expect(IDLE)
    for line in ("▌ fix the value", "· Start here.", "● read a.py", "1 - x = 1", "1 + x = 2"):
        assert terminal.text.count(line) == 1
    assert "exit code 3" in terminal.text
    assert "Hidden rest" not in terminal.text
    assert re.search(r"write\n.*\n╰─ context .*%\) · cache \d+% · \$\d", terminal.text)
    assert COLOUR.search(terminal.raw)
    assert b"\x1b[?1049h" not in terminal.raw  # the alternate screen
    terminal.type("\x0f" * 4)
    terminal.expect("Hidden rest.")
    terminal.type(CONTROL_D)
    assert terminal.wait() == 0
    assert "╭─" not in terminal.text

    again = app(*terminal.screen[-1].removeprefix("To go on: dsh ").split())
    again.expect("It is done.")
    again.type(UP + "typed")
    again.expect("› typed")
    assert "1 + x = 2" in again.text


def test_typing_during_a_turn_steers_or_queues(app, model, user):
    hold = Hold(after=2)
    model.script = [Reply(["One ", "two"], hold=hold), "Steered.", "Followed."]
    terminal = app("go on")
    terminal.expect("One")
    terminal.type("afterwards\tright now\r")
    terminal.expect("next turn: afterwards")
    terminal.expect("next step: right now")
    hold.release()
    terminal.expect("Followed.")
    assert said(user) == ["go on", "right now", "afterwards"]
    assert len(user.events("turn/start")) == 2


def test_escape_keeps_what_was_shown_and_gives_queued_text_back(app, model):
    model.script = [Reply(["Half a ", "thought", " never seen"], hold=Hold(after=3)), "Fine."]
    terminal = app("go on")
    terminal.expect("Half a thought")
    terminal.send("wait")
    terminal.expect("next step: wait")
    terminal.type(ESC)
    terminal.expect("Interrupted.")
    terminal.expect("› wait")
    finish(terminal, "", "Fine.")
    assert terminal.text.count("Half a thought") == 1
    assert "never seen" not in terminal.text
    assert "Half a thought" in model.last.body.decode()


def test_lines_pastes_and_history(app, model, user):
    model.script = lambda _: f"Reply {len(model.requests)}."
    terminal = app()
    finish(terminal, "a\nb\\\rc\x1b\rd\x1b[13;2ue", "Reply 1.")
    pasted = "!touch never\n" + "".join(f"line {n}\r\n" for n in range(40))
    terminal.paste(pasted)
    terminal.expect("[paste 1: 41 lines]")
    finish(terminal, "end", "Reply 2.")
    assert said(user) == ["a\nb\nc\nd\ne", pasted.replace("\r", "") + "end"]
    finish(terminal, "short one", "Reply 3.")
    terminal.type(CONTROL_C * 2)
    assert terminal.wait() == 0

    terminal = app("--continue")
    terminal.type(UP)
    terminal.expect("› short one")
    terminal.type("\x15c\x12")  # clear the line, then search for c
    terminal.expect("a b c d e")
    assert (user.dsh_home / "input-history.jsonl").stat().st_mode & 0o777 == 0o600


def test_commands_and_files_complete(app, model, user):
    subprocess.run(["git", "init", "-q", user.workspace], check=True)
    for name in ("src/parser.py", "build/parser.o"):
        user.write(name, "")
    user.write(".gitignore", "build\n")
    model.script = ["Seen."]
    terminal = app()
    terminal.type("/permi\tread\t\r")
    terminal.until(lambda: "flash · read-only" in terminal.text and IDLE in terminal.text)
    finish(terminal, "/hel", "Start dsh afresh")
    finish(terminal, "/modle", "Did you mean 'model'?")
    terminal.type("explain @pars")
    terminal.expect("› src/parser.py")
    assert "parser.o" not in terminal.text
    finish(terminal, "\rplease", "Seen.")
    assert said(user) == ["explain @src/parser.py please"]


def test_the_user_runs_commands_and_attaches_images(app, model, user):
    image = user.write("shot one.png", PNG)
    user.write("fake.png", "text")
    model.script = ["Seen."]
    terminal = app("--permission", "read-only")
    finish(terminal, "!touch mine; echo told$((1+1))", "told2")
    finish(terminal, "!!echo secret$((1+1))", "secret2")
    terminal.send("!!echo slow$((1+1)); sleep 600")
    terminal.expect("slow2")
    terminal.type(ESC)
    terminal.expect("[interrupted]")
    finish(terminal, str(image).replace(" ", "\\ ") + " and fake.png", "Seen.")
    body = model.last.body.decode()
    assert ("told2" in body, "secret2" in body, body.count("data:image/png")) == (True, False, 1)
    assert "[image shot one.png]" in terminal.text
    assert "Only the name of fake.png is sent" in terminal.text
    assert (user.workspace / "mine").exists()


def test_the_first_run_asks_for_provider_and_key(tty, model, user):
    model.script = ["Hello."]
    terminal = tty("say hello", env={"DEEPSEEK_API_KEY": None, "OPENAI_API_KEY": None})
    terminal.expect("Which provider?")
    terminal.type(re.search(r"(\d)\. openai ", terminal.text)[1])
    terminal.expect("Your key for openai")
    terminal.paste(f"{model.key}\n")
    terminal.send("")
    terminal.expect("Which model?")
    finish(terminal, "gpt-x", "Hello.")
    assert model.last.model == "gpt-x"
    assert model.key.encode() not in terminal.raw
    holders = [
        it
        for it in user.dsh_home.rglob("*")
        if it.is_file() and model.key.encode() in it.read_bytes()
    ]
    assert [(it.name, it.stat().st_mode & 0o777) for it in holders] == [("credentials.yml", 0o600)]
    tty(env={"DEEPSEEK_API_KEY": None, "OPENAI_API_KEY": None}).expect("openai/gpt-x ·")


def test_approvals_show_the_command_and_take_a_note_or_a_rule(app, model, user):
    model.script = [*[unconfined("git --version && touch made")] * 3, "Done."]
    terminal = app("go on", size=(120, 30))
    terminal.expect("Deny with a note")
    assert "$ git --version && touch made" in terminal.text
    terminal.send("not 1 now")
    terminal.expect("$ git --version", 2)
    terminal.expect("Allow bash?")
    assert "not 1 now" in model.last.last_result
    assert not (user.workspace / "made").exists()
    always = re.search(r"(\d)\. Always.*git --version.*touch made", terminal.text)
    terminal.type(always[1])
    terminal.expect("Done.")
    assert (user.workspace / "made").exists()
    assert terminal.text.count("? bash") == 2


def test_an_approval_shows_the_whole_diff_and_escape_interrupts(app, model, user):
    content = "".join(f"row {n}\n" for n in range(200))
    wider = {"sandbox_permissions": "workspace-write", "justification": "It must."}
    hold = Hold()
    model.script = [
        Reply(calls=[call("write", file_path="n", content=content, **wider)], hold=hold)
    ]
    terminal = app("--permission", "read-only", "go on")
    terminal.type("my draft")
    terminal.expect("› my draft")
    hold.release()
    terminal.expect("Allow write?")
    assert re.findall(r"\+ (row \d+\n)", terminal.text) == content.splitlines(keepends=True)
    terminal.type(ESC)
    terminal.expect("Interrupted.")
    terminal.expect("› my draft")
    assert not (user.workspace / "n").exists()


def test_questions_and_a_plan_review(app, model):
    options = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]
    questions = [
        {"id": "one", "question": "Which one?", "options": options},
        {"id": "many", "question": "Which ones?", "options": options, "multi_select": True},
        {"id": "free", "question": "Why?"},
    ]
    plan = call("exit_plan_mode", plan="1. **First** step")
    model.script = [call("ask_user_question", questions=questions), plan, "Built."]
    terminal = app()
    terminal.type("\x1b[Z")  # shift+tab
    terminal.expect("plan mode")
    terminal.send("go")
    for number, keys in [("1/3", DOWN), ("2/3", " 3"), ("3/3", "1 因为")]:
        terminal.expect(f"{number} · Wh")
        terminal.send(keys)
    terminal.expect("Approve")
    assert "1. First step" in terminal.text
    assert model.last.last_result == "one: Green\nmany: Red; Blue\nfree: 1 因为"
    finish(terminal, "", "Built.")
    assert "plan mode" not in terminal.screen[-3]


def test_a_question_too_long_for_the_window_is_printed_whole(app, model):
    question = {"id": "q", "question": "\n".join(f"Point {n}." for n in range(40))}
    model.script = [call("ask_user_question", questions=[question]), "Noted."]
    terminal = app("go on")
    terminal.expect("esc skip")
    assert re.findall(r"Point (\d+)", terminal.text) == [str(n) for n in range(40)]
    finish(terminal, "fine", "Noted.")


@pytest.mark.parametrize("rows", [3, 4, 6])
def test_a_low_window_shows_the_option_that_enter_would_pick(app, model, rows):
    options = [{"label": it, "description": "wordy " * 40} for it in ("Red", "Green", "Blue")]
    question = {"id": "q", "question": "Which one?", "options": options}
    model.script = [call("ask_user_question", questions=[question])]
    terminal = app(size=(60, 24))
    terminal.resize(60, rows)
    terminal.send("go")
    for chosen in ("› 1. Red", "› 2. Green", "› 3. Blue", "› 4. Something else"):
        terminal.until(lambda chosen=chosen: chosen in "".join(terminal.screen), chosen)
        terminal.type(DOWN)


def test_copy_export_and_rewind(app, model, user):
    model.script = ["It is **好**.", "Again."]
    terminal = app("!touch never")
    terminal.expect("It is 好.")
    terminal.expect(IDLE)
    finish(terminal, "/copy", "clipboard")
    assert b"\x1b]52;c;" + base64.b64encode("It is **好**.".encode()) + b"\x07" in terminal.raw
    finish(terminal, "/export talk.md", "Saved")
    assert "It is **好**." in (user.workspace / "talk.md").read_text()
    terminal.send("/rewind 1 conversation")
    terminal.expect("What goes back?")
    terminal.type("1")
    terminal.expect("›  !touch never")
    finish(terminal, " mind", "Again.")
    assert said(user)[-1] == " !touch never mind"


def test_taking_a_broken_edit_back_is_acknowledged(app, user):
    source = "from dsh.core import plugin\n@plugin\ndef idle() -> None: ...\n"
    user.write_plugin("idle", source)
    terminal = app()
    finish(terminal, "/reload", "Nothing has changed.")
    user.write_plugin("idle", source + "def (")
    terminal.expect("SyntaxError")
    user.write_plugin("idle", source)
    terminal.expect("✓ The edit is taken back")


def test_todos_goals_jobs_and_subagents_are_shown(app, model, user):
    todos = [{"content": "Dig", "status": "in_progress"}, {"content": "Fill", "status": "pending"}]
    calls = [
        call("todo_write", todos=todos),
        call("bash", command=wait_for_file("go"), description="x", run_in_background=True),
        call("subagent", description="Survey", prompt="child task"),
    ]
    hold = Hold()

    def respond(request):
        if "child task" in request.user_texts:
            return call("bash", command="sleep 600", description="x")
        return Reply("Waiting.", hold=hold) if request.results else Reply(calls=calls)

    model.script = respond
    terminal = app("/goal dig a hole", size=(100, 30))
    for text in (
        "Goal active · dig a hole",
        "goal, round 1",
        "◇ bash-1",
        "step 1 · bash sleep 600",
    ):
        terminal.expect(text)
    terminal.expect("▸ Dig", 2)  # once for good, and once under the spinner
    user.write("go", "")
    terminal.expect("↳ job")
    terminal.expect_gone("◇ bash-1")


def test_control_sequences_never_reach_the_terminal(app, model, user):
    attack = "\x1b]0;PWN\x07\x1b[9J\x9b9J"
    user.write("raw", attack.encode())
    question = {"id": "q", "question": attack, "options": [{"label": attack}]}
    calls = [call("bash", command="cat raw", description="x"), call("read", file_path=attack)]
    model.script = [
        Reply([*attack, f"\n```\n{attack}\n```"], calls, reasoning=attack),
        call("ask_user_question", questions=[question]),
        unconfined(f"echo '{attack}'"),
        Failure(400, attack),
    ]
    terminal = app("go on")
    terminal.expect("Something else")
    terminal.type("1")
    terminal.expect("Allow bash?")
    terminal.type("1")
    terminal.expect("HTTP 400")
    terminal.type("\x0f" * 6)
    terminal.paste(attack)
    terminal.expect("▾", 5)
    terminal.expect("› ^[]0;PWN")
    assert "\\x1b]0;PWN\\x07" in terminal.text
    assert not re.search(rb"\x1b\]|\x1b\[9J|\xc2\x9b", terminal.raw)


def test_narrow_windows_chinese_and_no_color(app, model):
    text = "这是一个很长的句子，它必须在窄窗口里换行，而且不能丢字。" * 3
    model.script = [Reply(list(text)), "```python\nif x: pass\n```\nEnd."]
    terminal = app(size=(38, 12), env={"NO_COLOR": "1", "XTERM_VERSION": "1"})
    terminal.send("你好")
    terminal.until(lambda: text in terminal.text.replace("\n", "") and IDLE in terminal.text)
    for columns, top in [(24, "╭─ dee… · workspace-wri…"), (60, "╭─ deepseek/deepseek-flash")]:
        terminal.resize(columns, 12)
        terminal.expect(top)
        assert terminal.text.count("╭─") == terminal.text.count("╰─") == 1
    finish(terminal, "more", "End.")
    assert "▌ 你好" in terminal.text
    assert not COLOUR.search(terminal.raw)


def test_a_long_reply_is_printed_once_and_in_order(app, model):
    text = "".join(f"Line {n}.\n\n```py\nx{n} = 1\n```\n" for n in range(300))
    model.script = [Reply([text[at : at + 50] for at in range(0, len(text), 50)])]
    terminal = app("go on")
    terminal.expect("x299")
    terminal.expect(IDLE)
    assert re.findall(r"Line (\d+)", terminal.text) == [str(n) for n in range(300)]
    assert terminal.text.count("╭─") == 1


def test_a_reply_that_breaks_off_is_marked_and_a_bad_key_points_to_login(app, model, user):
    user.write_patch([{"id": "llm-retry", "config": {"first_wait": 0.01}}])
    model.script = [Reply(["Broken ", "start", "x"], cut=3), "Whole.", Failure(401)]
    terminal = app("go on")
    terminal.expect("Whole.")
    assert re.search(r"(?s)Broken start.*broke off.*Retry 1.*Whole", terminal.text)
    finish(terminal, "more", "/login sets another key")


def test_reloads_appear_and_leave_the_draft_and_an_open_approval(app, model, user):
    source = "from dsh.core import plugin\n@plugin\ndef extra():\n    print('extra {}')\n"
    user.write_plugin("extra", source.format(1))
    model.script = [unconfined("echo ran$((1+1))"), "Done."]
    terminal = app()
    terminal.send("go")
    terminal.expect("Allow bash?")
    user.write_plugin("extra", source.format(2))
    terminal.expect("Reloaded extra")
    terminal.expect("extra 2")
    user.write_plugin("extra", "broken(")
    terminal.expect("rolled back")
    user.write_patch([{"id": "terminal", "config": {"bell": False}}])
    terminal.expect("Reloaded terminal")
    terminal.expect("Allow bash?")
    terminal.send("y")
    terminal.expect("│ ran2")
    terminal.expect("Done.")
    terminal.type("my draft")
    terminal.expect("› my draft")
    user.write_patch(
        [{"id": "commands", "disabled": True}, {"id": "session-commands", "disabled": True}]
    )
    terminal.until(lambda: len(user.events("plugin/reload")) == 4)
    terminal.type("!")
    terminal.expect("› my draft!")
    assert terminal.text.count("▌ go") == 1


def test_the_session_goes_on_after_its_registry_restarts(app, model, user):
    model.script = ["First.", "Second."]
    terminal = app()
    finish(terminal, "go", "First.")
    user.write_patch([{"id": "agent", "config": {"permission": "read-only"}}])
    terminal.expect("First.", 2)
    finish(terminal, "more", "Second.")
    assert "read-only" in terminal.screen[-3]
    assert (said(user), len(user.logs)) == (["go", "more"], 1)


def test_an_overdue_reload_can_be_forced(app, model, user):
    model.script = [Reply(["Slow", " reply"], hold=Hold(after=2))]
    terminal = app("go on", size=(140, 24))
    terminal.expect("Slow")
    user.write_plugin("extra", "from dsh.core import plugin\n@plugin\ndef extra(): ...\n")
    terminal.expect("/reload force applies it now")
    terminal.send("/reload force")
    terminal.expect("Added extra")
    terminal.expect_gone("Reload pending")


def test_restart_resumes_with_the_patch_but_not_a_flag_that_was_overruled(app, model, user):
    patch = user.write_patch([{"id": "agent-default-model", "config": {"effort": "low"}}], "p.yml")
    model.script = ["First.", "Second."]
    terminal = app("--patch", patch, "--permission", "danger-full-access", "go on")
    terminal.expect("First.")
    finish(terminal, "/permission read-only", "Permission:")
    terminal.send("/restart")
    terminal.expect("First.", 2)
    finish(terminal, "more", "Second.")
    assert "low · read-only" in terminal.screen[-3]
    assert (said(user), len(user.logs)) == (["go on", "more"], 1)


def test_new_and_resume_switch_sessions(app, model, user):
    model.script = ["First.", "Second."]
    terminal = app("the old task")
    terminal.expect("First.")
    terminal.send("/new")
    terminal.expect("dsh ·", 2)
    terminal.send("/resume")
    terminal.expect("1. the old task")
    terminal.type("1")
    terminal.expect("First.", 2)
    finish(terminal, "more", "Second.")
    assert (said(user), len(user.logs)) == (["the old task", "more"], 1)


def test_a_session_that_cannot_open_is_an_error_and_an_unused_one_leaves_nothing(tty, app, user):
    terminal = tty("--resume", "nope")
    assert terminal.wait() == 2
    assert terminal.text.startswith("dsh: there is no session 'nope'")
    terminal = app()
    terminal.send("/exit")
    assert terminal.wait() == 0
    assert ("--resume" in terminal.text, user.logs) == (False, [])


def test_closing_the_window_ends_the_process_and_the_turn(app, model, user):
    model.script = [Reply(["Slow", " reply"], hold=Hold(after=2))]
    terminal = app("go on")
    terminal.expect("Slow")
    terminal.close()
    wait_until(lambda: terminal.process.popen.poll() is not None)
    assert user.events("turn/end")[0]["data"]["reason"]["kind"] == "aborted"


def test_piped_input_is_the_first_message_and_keys_still_work(tty, model, user):
    model.script = ["First.", "Second."]
    with user.write("input", "!touch never\n").open() as piped:
        terminal = tty(stdin=piped)
    terminal.expect("First.")
    finish(terminal, "more", "Second.")
    assert said(user) == ["!touch never", "more"]
    assert terminal.text.lstrip().startswith("dsh ·")


def test_piped_output_is_the_answer_alone(cli, tty, model, user):
    model.script = [call("glob", pattern="*"), "The **answer**.\x1b[2J"]
    answer = user.folder / "answer"
    with user.write("input", "the data\n").open() as source, answer.open("w") as sink:
        terminal = tty("sum it up", stdin=source, stdout=sink)
    assert (terminal.wait(), answer.read_text()) == (0, "The **answer**.\\x1b[2J\n")
    assert terminal.text == "dsh: glob *"
    assert said(user) == ["sum it up\n\nthe data"]
    result = cli.run()
    assert (result.code, "Give a prompt" in result.stderr) == (2, True)


@pytest.mark.counterpart
def test_a_terminal_that_rewraps_is_left_with_one_prompt_and_every_line(
    install, cli, model, user, tmp_path_factory
):
    model.script = ["One.\n\nTwo."]
    command = [install.apt("tmux"), "-u", "-S", tmp_path_factory.mktemp("t") / "s"]

    def tmux(*words):
        options = {"env": user.env, "cwd": user.workspace, "check": True, "encoding": "utf-8"}
        return subprocess.run([*command, *words], stdout=subprocess.PIPE, **options).stdout

    def shown(text):
        return wait_until(lambda: text in (it := tmux("capture-pane", "-p", "-S", "-99")) and it)

    tmux("new", "-d", "-x", "100", "-y", "20", shlex.join([cli.executable, "go on"]))
    try:
        shown("Two.")
        shown(IDLE)
        for columns, model_name in [(38, "deepseek-flash"), (70, "deepseek/deepseek-flash")]:
            time.sleep(0.5)  # right after printing, the app would sooner leave a line than erase
            tmux("resize-window", "-x", str(columns))
            assert (
                shown(f"One.\n\nTwo.\n\n╭─ {model_name} · workspace-write\n│ › Ask").count("╰") == 1
            )
    finally:
        tmux("kill-server")


def test_the_cursor_waits_above_a_paragraph_that_streams(app, model):
    """So the paragraph can be erased, however the terminal has rewrapped it."""
    model.script = [Reply(["word " * 50 + "last", "!"], hold=Hold(after=2))]
    terminal = app("go on")
    terminal.expect("last")
    assert terminal.cursor == (0, [it[:4] for it in terminal.screen].index("word") - 1)
    terminal.type("ab")
    terminal.expect("› ab")
    assert terminal.cursor == (6, terminal.screen.index("│ › ab"))
