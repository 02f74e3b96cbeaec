"""A tool call in a line, and what of its result is worth showing."""

import re
from typing import Literal

from dsh.history import ToolCalled, ToolKind, ToolReturned
from dsh.llm import Image, Value

ToolState = Literal["running", "done", "failed"]
_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class ToolSummary(Value, frozen=True):
    call_id: str
    name: str
    title: str  # what the call is about, such as a path or a command
    kind: ToolKind
    state: ToolState
    outcome: str = ""  # a few words, such as "12 lines", "+3 -1" or "exit code 2"
    output: str = ""  # the whole result
    diff: str = ""  # unified


def summarize(call: ToolCalled | None, result: ToolReturned | None = None) -> ToolSummary:
    """Either may be missing: a call still runs, or a result is of a call that never started."""
    title, kind = (call.title, call.kind) if call else ("", "other")
    if result is None:
        call_id, name = (call.call_id, call.name) if call else ("", "")
        return ToolSummary(call_id, name, title, kind, "running")
    message, meta = result.message, result.meta or {}
    text, code = message.text, meta.get("exitCode")
    diff = it if isinstance(it := meta.get("diff"), str) else ""
    if message.is_error:
        outcome = _first_line(text.removeprefix("Error: "))
        if code is not None:  # a command's output comes first, and why it was stopped comes last
            outcome = _first_line(text.rpartition("\n")[2].strip("[]"))
    elif code:
        outcome = f"exit code {code}"
    elif diff:
        outcome = "+{} -{}".format(*diff_stat(diff))
    elif any(isinstance(part, Image) for part in message.content):
        outcome = "image"
    elif lines := text.strip().count("\n"):
        outcome = f"{lines + 1:,} lines"
    else:
        outcome = _first_line(as_displayed(text) if kind == "execute" else text)
    state = "failed" if message.is_error or code else "done"
    return ToolSummary(message.call_id, message.name, title, kind, state, outcome, text, diff)


def as_displayed(output: str) -> str:
    """A command's output without its colours, and with only the last state of a progress bar."""
    lines = _SEQUENCE.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def diff_stat(diff: str) -> tuple[int, int]:
    """How many lines a unified diff adds, and how many it removes."""
    hunks = diff[max(diff.find("@@ "), 0) :]
    return hunks.count("\n+"), hunks.count("\n-")


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 300 else f"{line[:299]}…"
