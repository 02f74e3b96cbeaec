"""What a hook's exit code and output mean."""

import json
import re
from contextlib import suppress
from typing import NamedTuple, cast

from dsh.agent import Agent
from dsh.llm import Json, Text, UserMessage, well_formed

from ._files import Hook

_MAX_TEXT = 10_000  # characters of one hook that reach the model
_PLAIN_CONTEXT = ("SessionStart", "UserPromptSubmit", "SubagentStart")
_DECISIONS = {"deny": "block", "block": "block", "ask": "ask", "allow": "allow", "approve": "allow"}


class Answer(NamedTuple):
    hook: Hook
    decision: str = ""  # "block", "ask" or "allow"
    reason: str = ""
    updated: Json | None = None
    context: str = ""
    halt: str = ""  # why the turn must end
    message: str = ""  # for the user
    problem: str = ""


def answer_of(hook: Hook, code: int, stdout: str, stderr: str) -> Answer:
    printed = _printed(hook, stdout)
    if not code:
        return printed
    # Claude Code heeds a printed refusal whatever the exit code is.
    if printed.decision == "block" and hook.source.dialect == "claude-code":
        return printed
    if code == 2:
        return Answer(hook, "block", _text(stderr) or "It gave no reason.")
    return Answer(hook, problem=f"exited with code {code}. {stderr.strip()[-500:]}".strip())


def _printed(hook: Hook, stdout: str) -> Answer:
    said: object = None
    with suppress(ValueError, RecursionError):
        said = json.loads(stdout)
    if not isinstance(said, dict):
        if hook.event in _PLAIN_CONTEXT:
            return Answer(hook, context=_text(stdout))
        if re.search(r'"(permissionD|d)ecision"', stdout):
            return Answer(hook, problem="printed a decision, but not as JSON alone. It is ignored.")
        return Answer(hook)
    top = cast(Json, said)
    specific = _object(top.get("hookSpecificOutput")) or {}
    request = _object(specific.get("decision")) or {}  # of a PermissionRequest
    word = _text(
        specific.get("permissionDecision") or request.get("behavior") or top.get("decision")
    )
    reason = specific.get("permissionDecisionReason") or request.get("message") or top.get("reason")
    halt = top.get("continue") is False or request.get("interrupt") is True
    return Answer(
        hook,
        _DECISIONS.get(word.lower(), ""),
        _text(reason) or "It gave no reason.",
        _object(specific.get("updatedInput") or request.get("updatedInput")),
        _text(specific.get("additionalContext")),
        (_text(top.get("stopReason")) or f"a {hook.event} hook stopped the turn.") if halt else "",
        _text(top.get("systemMessage")),
        f"gave the unknown decision {word!r}." if word and word.lower() not in _DECISIONS else "",
    )


def reasons(answers: list[Answer], decision: str) -> str:
    return "\n".join(it.reason for it in answers if it.decision == decision)


def message_of(event: str, text: str) -> UserMessage:
    return UserMessage((Text(f"The user's {event} hook says:\n{text}"),), "hook")


def add_context(agent: Agent, answers: list[Answer]) -> None:
    for it in answers:
        if it.context:
            agent.inject(message_of(it.hook.event, it.context).content, source="hook")


def _object(value: object) -> Json | None:
    return cast(Json, value) if isinstance(value, dict) else None


def _text(value: object) -> str:
    text = well_formed("" if value is None else str(value)).strip()
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}\n[cut short]"
