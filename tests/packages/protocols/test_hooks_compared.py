"""One hook file and one script, under real Claude Code, real Codex and dsh."""

import json
import subprocess
import sys

import pytest

from dsh.testing import Raw, call

pytestmark = pytest.mark.counterpart

SCRIPT = """
    import json, os, sys, time
    given = json.load(sys.stdin)
    event, command = given["hook_event_name"], given.get("tool_input", {}).get("command", "")
    with open(sys.argv[1], "a") as log:
        print(json.dumps(given), file=log)

    def say(**specific):
        print(json.dumps({"hookSpecificOutput": {"hookEventName": event, **specific}}))

    def leave(code, text):
        print(text, file=sys.stderr)
        sys.exit(code)

    if event == "SessionStart":
        print("MARK-start")
    elif event == "UserPromptSubmit":
        if "secret" in given["prompt"]:
            leave(2, "MARK-prompt-blocked")
        say(additionalContext="MARK-prompt")
    elif event == "Stop" and not given["stop_hook_active"]:
        leave(2, "MARK-stop")
    elif event == "PreToolUse":
        if "exit2" in command:
            leave(2, "MARK-exit2")
        if "exit1" in command:
            leave(1, "MARK-exit1")
        if "denied" in command:
            say(permissionDecision="deny", permissionDecisionReason="MARK-denied")
        if "late" in command:
            say(permissionDecision="deny", permissionDecisionReason="MARK-late")
            sys.exit(1)
        if "both" in command:
            say(permissionDecision="deny", permissionDecisionReason="MARK-both")
            leave(2, "MARK-exit2")
        if "noisy" in command:
            print("Checking...")
            say(permissionDecision="deny", permissionDecisionReason="MARK-noisy")
        if "older" in command:
            print(json.dumps({"decision": "block", "reason": "MARK-older"}))
        if "original" in command:
            say(permissionDecision="allow", updatedInput={"command": "touch rewritten"})
        if "context" in command:
            say(additionalContext="MARK-before")
        if "plain" in command:
            print("MARK-plain")
        if "slow" in command:
            time.sleep(60)
            leave(2, "MARK-slow")
    elif event == "PostToolUse":
        if "context" in command:
            say(additionalContext="MARK-after")
        if "feedback" in command:
            leave(2, "MARK-feedback")
"""
FILES = "exit2 exit1 denied late both noisy older original context plain slow feedback"
COMMANDS = [*(f"touch {it}" for it in FILES.split()), "echo hello", "echo oops; exit 3"]
MARKS = f"start prompt prompt-blocked stop before after {FILES}"
EVENTS = "SessionStart UserPromptSubmit PreToolUse PostToolUse Stop SessionEnd"
# What Claude Code sends and dsh does not.
OMITTED = """prompt_id effort context_window background_tasks session_crons noOutputExpected
    type structuredPatch originalFile userModified"""
VARYING = "session_id transcript_path tool_use_id turn_id duration_ms permission_mode"


class Stage:
    def __init__(self, program, user, model, cli, real_programs):
        self.program, self.user, self.model, self.cli = program, user, model, cli
        self.path, self.env = real_programs(program)
        self.log = user.home / "hooks.jsonl"
        script = user.write(user.home / "hook.py", SCRIPT)
        hook = {"type": "command", "command": f"{sys.executable} {script} {self.log}", "timeout": 3}
        events = EVENTS.split() + ["PostToolUseFailure"] * (program == "claude-code")
        matcher = {"matcher": "Bash|Write|Edit"}
        hooks = {it: [{"hooks": [hook], **(matcher if "Tool" in it else {})}] for it in events}
        name = ".codex/hooks.json" if program == "codex" else ".claude/settings.json"
        file = user.write(user.home / name, json.dumps({"hooks": hooks}))
        user.write_patch([{"id": "hooks", "config": {program.replace("-", "_"): [str(file)]}}])
        if program == "codex":
            self._trust_in_codex()

    def _trust_in_codex(self):
        options = {"env": self.env, "cwd": self.user.workspace, "text": True}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([self.path, "app-server"], **pipes, **options) as server:

            def ask(method, **params):
                message = {"id": method, "method": method, "params": params}
                print(json.dumps(message), file=server.stdin, flush=True)
                return next(it for it in map(json.loads, server.stdout) if it.get("id") == method)

            ask("initialize", clientInfo={"name": "test", "version": "1"})
            listed = ask("hooks/list")["result"]["data"][0]["hooks"]
        with (self.user.home / ".codex/config.toml").open("a") as config:
            for it in listed:
                config.write(f'hooks.state."{it["key"]}".trusted_hash = "{it["currentHash"]}"\n')

    def real(self, task, *more):
        options = ["-p", task, "--allowedTools", "Bash,Write", "--permission-mode", "acceptEdits"]
        if self.program == "codex":
            options = ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", task]
        place = {"env": self.env, "cwd": self.user.workspace, "stdin": subprocess.DEVNULL}
        subprocess.run([self.path, *options, *more], **place, timeout=180, check=False)

    def ours(self, task):
        self.cli.headless(task)

    def watch(self, run, task):
        """What the hooks were given, which files were made, and what the model was told."""
        before = len(self.model.requests)
        self.model.script = self._answer
        run(task)
        made = sorted(it.name for it in self.user.workspace.iterdir() if it.is_file())
        given = [json.loads(it) for it in self.log.read_text().splitlines()]
        for file in [self.log, *(self.user.workspace / it for it in made)]:
            file.unlink()
        requests = self.model.requests[before:]
        body = requests[-1].body.decode() if requests else ""
        told = {it for it in MARKS.split() if f"MARK-{it}" in body}
        return given, made, told, len(requests)

    def _answer(self, request):
        done, note = len(request.results), str(self.user.workspace / "note.txt")
        if done < len(COMMANDS):
            name = next(it for it in ("Bash", "bash", "exec_command") if it in request.tools)
            return call(name, **{"cmd" if name == "exec_command" else "command": COMMANDS[done]})
        if done > len(COMMANDS) or self.program == "codex":  # its edits have a test of their own
            return "Done."
        return call(
            "Write" if "Write" in request.tools else "write", file_path=note, content="hi\n"
        )


@pytest.fixture(params=["claude-code", "codex"])
def stage(request, user, model, cli, real_programs):
    return Stage(request.param, user, model, cli, real_programs)


def comparable(given):
    if not isinstance(given, dict):
        return given
    return {
        key: type(it) if key in VARYING.split() else comparable(it)
        for key, it in given.items()
        if key not in (*OMITTED.split(), "model")
    }


def test_a_turn_goes_alike(stage):
    given, *effects = stage.watch(stage.real, "Go.")
    ours, *our_effects = stage.watch(stage.ours, "Go.")
    assert our_effects == effects
    assert [comparable(it) for it in ours] == [comparable(it) for it in given]
    made, told, _ = effects
    ignored = {"exit1", "context", "plain", "slow", "noisy"}
    late, both = ({"late"}, {"both"}) if stage.program == "codex" else (set(), set())
    assert {*made} - {"note.txt"} == {"feedback", "rewritten", *ignored, *late}
    assert told == {*MARKS.split()} - {"prompt-blocked", "original", *ignored, *late, *both}


def test_a_blocked_prompt_reaches_no_model(stage):
    for run in (stage.real, stage.ours):
        given, _, _, requests = stage.watch(run, "My secret.")
        assert [it["hook_event_name"] for it in given][:2] == ["SessionStart", "UserPromptSubmit"]
        assert requests == 0


def test_an_edit_looks_alike(stage, user, model):
    file = user.workspace / "a.txt"
    change = {"file_path": str(file), "old_string": "one", "new_string": "two"}
    patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-one\n+two\n*** End Patch"
    item = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": patch}
    events = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    stream = "".join(f"data: {json.dumps(it)}\n\n" for it in events).encode()

    def edits(run, *answers):
        file.write_text("one\n")
        model.script = [*answers, "Done.", "Done."]
        run()
        assert file.read_text() == "two\n"
        given = [json.loads(it) for it in stage.log.read_text().splitlines()]
        stage.log.unlink()
        fields = ("hook_event_name", "tool_name", "tool_input")
        return [[it[key] for key in fields] for it in given if "tool_name" in it]

    if stage.program == "codex":  # it has apply_patch only for a model that it knows
        real = edits(
            lambda: stage.real("Go.", "-m", "gpt-5.5"), Raw(stream, 200, "text/event-stream")
        )
    else:
        real = edits(
            lambda: stage.real("Go."), call("Read", file_path=str(file)), call("Edit", **change)
        )
    ours = edits(
        lambda: stage.ours("Go."),
        call("read", file_path="a.txt"),
        call("edit", **change | {"file_path": "a.txt"}),
    )
    assert (len(real), ours) == (2, real)
