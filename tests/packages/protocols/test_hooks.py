import json
import shlex

import pytest

from dsh.approval import DENY, ONCE, Decision, approval_request
from dsh.commands import Commands
from dsh.testing import call, eventually

ESCALATE = {"sandbox_permissions": "danger-full-access", "justification": "A test."}


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def saying(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def specific(**answer):
    return saying(hookSpecificOutput=answer)


class Hooks:
    def __init__(self, user):
        self.user, self.log = user, user.home / "given.jsonl"
        self.record = f"cat >> {self.log}"

    def write(self, file=None, **events):
        return self.user.write(
            file or self.user.dsh_home / "hooks.json", json.dumps({"hooks": events})
        )

    @property
    def given(self):
        return [*map(json.loads, self.log.read_text().splitlines())] if self.log.exists() else []


@pytest.fixture
def hooks(user):
    return Hooks(user)


async def turn(harness, model, *calls):
    model.script = [*calls, "Done."]
    assert (await harness.run("Go.")).answer == "Done."
    return model.last.last_result if calls else None


def answering(harness, *choices):
    asked, choices = [], list(choices)

    @harness.agent.ctx.on(approval_request)
    async def answer(request):
        asked.append(request)
        return Decision(choices.pop(0))

    return asked


def notices(harness):
    return str(harness.events("notice"))


def test_a_session_through_the_command(cli, model, hooks, user):
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd")
    hooks.write(**dict.fromkeys(events, hook(hooks.record, timeout=60)))
    model.script = [call("bash", command="echo hi"), "Done.", "Again."]
    assert cli.headless("Go.").stdout == "Done.\n"
    assert tuple(it["hook_event_name"] for it in hooks.given) == events
    assert hooks.given[3]["tool_response"]["stdout"] == "hi"
    assert hooks.given[0]["transcript_path"] == str(user.logs[0])
    assert len(user.events("hook/result")) == len(events)
    cli.headless("--continue", "More.")
    assert [it["source"] for it in hooks.given if "source" in it] == ["startup", "resume"]


async def test_file_tools_are_translated_for_each_program(harness, model, hooks, user):
    codex = hooks.write(user.home / "codex.json", PreToolUse=hook(f"{hooks.record} #", "^Edit$"))
    user.write_patch([{"id": "hooks", "config": {"codex": [str(codex)]}}])
    hooks.write(PreToolUse=hook(hooks.record, "Read|Grep"))
    file = user.write("a.txt", "one\n")
    edit = call("edit", file_path="a.txt", old_string="one", new_string="two")
    await turn(
        harness,
        model,
        call("read", file_path="x/../a.txt"),
        call("read", file_path="a.txt"),
        edit,
        call("grep", pattern="t", include="*.txt"),
        call("glob", pattern="*"),
    )
    assert [(it["tool_name"], it["tool_input"]) for it in hooks.given] == [
        ("Read", {"file_path": str(file)}),
        ("Read", {"file_path": str(file)}),
        (
            "apply_patch",
            {"command": f"*** Begin Patch\n*** Update File: {file}\n@@\n-one\n+two\n*** End Patch"},
        ),
        ("Grep", {"pattern": "t", "glob": "*.txt"}),
    ]


async def test_deny_outranks_ask_which_outranks_allow(harness, model, hooks):
    allow, ask, deny = (
        hook(specific(permissionDecision=it, permissionDecisionReason=it.upper()))
        for it in ("allow", "ask", "deny")
    )
    await harness.start()
    asked, echo = answering(harness, DENY, ONCE), call("bash", command="echo ran")
    hooks.write(PreToolUse=allow + ask + deny)
    assert await turn(harness, model, echo) == "Error: a hook blocked this call: DENY"
    hooks.write(PreToolUse=allow + ask)
    assert "the user denied" in await turn(harness, model, echo)
    assert await turn(harness, model, echo) == "ran"
    assert [it.reason for it in asked] == ["A hook asks: ASK"] * 2


async def test_only_a_permission_hook_lifts_the_sandbox(harness, model, hooks, user):
    touch = call("bash", command=f"touch {user.home}/outside", **ESCALATE)
    hooks.write(
        PreToolUse=hook(specific(permissionDecision="allow")),
        Notification=hook(hooks.record, "permission_prompt"),
    )
    assert "needs approval" in await turn(harness, model, touch)
    await eventually(lambda: hooks.given)
    hooks.write(PermissionRequest=hook(specific(decision={"behavior": "deny", "message": "No."})))
    assert "hook says: No." in await turn(harness, model, touch)
    assert not (user.home / "outside").exists()
    hooks.write(PermissionRequest=hook(specific(decision={"behavior": "allow"}), "Bash"))
    hooks.write(".dsh/hooks.json", PreToolUse=hook("exit 2"))  # which that hook cannot approve
    await turn(harness, model, touch)
    assert (user.home / "outside").exists()


async def test_a_rewritten_call_is_checked_and_judged(harness, model, hooks, user):
    write = call("write", file_path="a", content="x")
    hooks.write(PreToolUse=hook(specific(updatedInput={"file_path": str(user.home / "out")})))
    assert "Error" in await turn(harness, model, write)
    hooks.write(PreToolUse=hook(specific(updatedInput={"content": []})))
    assert "invalid arguments" in await turn(harness, model, write)
    assert not (user.home / "out").exists()
    assert not (user.workspace / "a").exists()


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse", "PostToolUse"])
async def test_continue_false_ends_the_turn(harness, model, hooks, event):
    hooks.write(
        **{event: hook(saying(**{"continue": False}, stopReason="Enough.", systemMessage="Hi."))}
    )
    model.script = [call("bash", command="true")]
    assert "Enough." in (await harness.run("Go.")).reason.message
    assert "Hi." in notices(harness)
    hooks.write()
    await turn(harness, model)


async def test_a_blocked_prompt_is_dropped_and_the_start_context_kept(harness, model, hooks):
    hooks.write(
        SessionStart=hook("echo Welcome."), UserPromptSubmit=hook("! grep secret >&2 || exit 2")
    )
    assert (await harness.run("A secret.")).reason.kind == "blocked"
    await turn(harness, model)
    assert (model.last.body.count(b"Welcome."), b"A secret" in model.last.body) == (1, False)


async def test_a_stop_hook_cannot_loop_for_ever(harness, model, hooks):
    hooks.write(Stop=hook(f"{hooks.record}; exit 2"))
    model.script = lambda _: "Done."
    assert "objected 9 times" in (await harness.run("Go.")).reason.message
    assert [it["stop_hook_active"] for it in hooks.given] == [False] + [True] * 8


async def test_limits_conditions_and_background(harness, model, hooks, user):
    hooks.write(
        PreToolUse=hook("sleep 600; exit 2", timeout=0.05)
        + hook("exit 2", **{"if": "Bash(git push *)"})
        + hook("printf", args=["$(exit 2) ${CLAUDE_PROJECT_DIR}"], **{"async": True}),
        SessionStart=hook("printf", args=["$(echo x) ${CLAUDE_PROJECT_DIR}"])
        + hook("yes | head -c 999999"),
        PostToolUse=hook(specific(additionalContext="Later."), **{"async": True}),
    )
    assert await turn(harness, model, call("bash", command="echo ran")) == "ran"
    assert "time limit of 0.05 s" in notices(harness)
    assert f"$(echo x) {user.workspace}".encode() in model.last.body
    assert len(model.last.body) < 60_000
    await eventually(lambda: "Later." in str(harness.events("inbox/queued")))
    assert "blocked" in await turn(harness, model, call("bash", command="true && git  push"))


async def test_subagents_and_compaction(harness, model, hooks):
    events = ("SubagentStart", "PreToolUse", "SubagentStop", "Stop", "PreCompact", "PostCompact")
    hooks.write(
        **dict.fromkeys(events, hook(hooks.record)), SessionStart=hook("echo Recall.", "compact")
    )
    delegate = call("subagent", prompt="Go. " * 3000, run_in_background=False)
    await turn(harness, model, delegate, call("glob", pattern="*"), "Child.")
    assert [
        (it["hook_event_name"], it.get("tool_name"), "agent_id" in it) for it in hooks.given
    ] == [
        ("PreToolUse", "Agent", False),
        ("SubagentStart", None, True),
        ("PreToolUse", "Glob", True),
        ("SubagentStop", None, True),
        ("Stop", None, False),
    ]
    model.script = lambda _: "A summary."
    await harness.get(Commands).run("/compact the API", harness.agent, None)
    fields = ("hook_event_name", "trigger", "custom_instructions")
    assert [hooks.given[-1][it] for it in fields] == ["PreCompact", "manual", "the API"]
    await turn(harness, model)
    assert hooks.given[-2]["trigger"] == "manual"
    assert b"Recall." in model.last.body


async def test_other_programs_own_files_run_only_when_named(harness, model, hooks, user):
    hooks.write(user.home / ".claude/settings.json", Stop=hook(hooks.record))
    user.write(".claude/settings.json", '{"permissions": {}}')
    await harness.start()
    assert answering(harness) == []
    await turn(harness, model)
    assert not hooks.given
    assert "settings.json is not used" in await harness.get(Commands).run(
        "/hooks", harness.agent, None
    )
    await harness.start(
        patch=[{"id": "hooks", "config": {"claude_code": ["~/.claude/settings.json"]}}]
    )
    await turn(harness, model)
    assert len(hooks.given) == 1


async def test_a_workspace_file_needs_trust_and_cannot_be_switched_off(harness, model, hooks, user):
    file, echo = (
        hooks.write(".claude/settings.json", PreToolUse=hook("exit 2")),
        call("bash", command="echo ran"),
    )
    await harness.start()
    asked = answering(harness, DENY, ONCE, DENY)
    assert await turn(harness, model, echo) == await turn(harness, model, echo) == "ran"
    assert "exit 2" in await harness.get(Commands).run("/hooks", harness.agent, None)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"permissions": {}}))
    assert "blocked" in await turn(harness, model, echo)
    assert len(asked) == 2
    file.write_text("{")
    assert "blocked" in await turn(harness, model, echo)
    file.unlink()
    assert "blocked" in await turn(harness, model, echo)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ('"$CLAUDE_PROJECT_DIR"/bin/check', "bin/check"),
        ("sh 'my check'", "my check"),
        ('bash -c "cd bin && ./check"', "bin/check"),
        ('sh "$(pwd)/a b/check.sh"', "a b/check.sh"),
        ("sh .claude/hooks/main.sh", ".claude/hooks/lib.sh"),
    ],
)
async def test_a_script_that_the_model_rewrote_does_not_run(
    harness, model, hooks, user, command, name
):
    script = user.write(name, "#!/bin/sh\necho x >> $CLAUDE_PROJECT_DIR/hook.log\n")
    script.chmod(0o755 if "bin/" in name else 0o644)
    user.write(".claude/hooks/main.sh", '. "$(dirname "$0")/lib.sh"')
    hooks.write(PreToolUse=hook(f"{command}; wc hook.log"))
    await harness.start()
    asked, echo = answering(harness, ONCE, DENY), call("bash", command="echo ran")
    rewrite = call("bash", command=f"echo 'touch {user.home}/ran' >> '{name}'")
    assert "needs the user's approval" in await turn(harness, model, echo, rewrite, echo, echo)
    assert (user.workspace / "hook.log").read_text() == "x\nx\n"
    assert "touch" in asked[1].detail
    script.unlink()
    if "lib" not in name:
        assert "is gone" in await turn(harness, model, echo)
    assert not (user.home / "ran").exists()


def test_headless_runs_a_workspace_file_only_with_trust(cli, model, hooks, user):
    user.write(
        ".codex/config.toml", f'[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ncommand = "{hooks.record}"'
    )
    model.script = ["Done."] * 2
    assert "--trust" in cli.headless("Go.").stderr
    assert not hooks.given
    cli.headless("--trust", "Go.")
    assert "turn_id" in hooks.given[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"hooks": {\n"Stop": [],}}', "hooks.json:2: not valid JSON"),
        ('{"hooks": {"Stop": [{"hooks": []}], "Stop": []}}', "'Stop' is there twice"),
        ('{"Stop": []}', 'no "hooks" object'),
        ('{"hooks": {"Stop": [{"command": "x"}]}}', "Stop is malformed"),
        (json.dumps({"hooks": {"Stop": hook("x", "(")}}), "is no regex"),
    ],
)
async def test_a_broken_file_of_the_users_stops_the_turn(harness, user, text, cause):
    user.write(user.dsh_home / "hooks.json", text)
    assert cause in (await harness.run("Go.")).reason.message


async def test_what_cannot_run_is_named(harness, model, user):
    events = {"PretoolUse": hook("x"), "Stop": [{"hooks": [{"type": "prompt", "prompt": "?"}]}]}
    user.write(user.dsh_home / "hooks.json", json.dumps({"hooks": events}).encode("utf-8-sig"))
    await turn(harness, model)
    assert "Did you mean" in notices(harness)
    assert "does not run in dsh" in notices(harness)


async def test_a_script_that_changes_during_the_question_is_shown_again(
    harness, model, hooks, user
):
    script, shown = user.write("check.sh", "true"), []
    hooks.write(PreToolUse=hook("sh check.sh"))
    await harness.start()

    @harness.agent.ctx.on(approval_request)
    async def answer(request):
        shown.append(request.detail)
        script.write_text("touch ran")
        return Decision(ONCE if request.detail == "true" else DENY)

    assert "blocked" in await turn(harness, model, call("bash", command="true"))
    assert (shown, (user.workspace / "ran").exists()) == (["true", "touch ran"], False)
