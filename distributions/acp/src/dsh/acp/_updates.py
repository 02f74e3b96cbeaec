"""Log records as ACP session updates. A live session and a loaded one look the same."""

import re
from collections.abc import Iterator
from contextlib import suppress

from dsh.course import PlanMode, TodosWritten, is_planning
from dsh.history import AssistantSaid, ToolCalled, ToolReturned, UserSaid
from dsh.llm import Call, Json, Text
from dsh.session import Notice, Record, Session, Title
from dsh.subagents import SubagentFinished, SubagentStarted
from dsh.trajectory import fenced
from dsh.workplace import DEFAULT_PERMISSION, PermissionSet

PLAN = "plan"
LIVE = (ToolCalled, ToolReturned, SubagentStarted, SubagentFinished, TodosWritten, Title)
REPLAYED = (UserSaid, AssistantSaid, *LIVE)
CHUNKS = {"text": "agent_message_chunk", "reasoning": "agent_thought_chunk"}


def mode_of(session: Session) -> str:
    permission = session.latest(PermissionSet)
    return PLAN if is_planning(session) else permission.preset if permission else DEFAULT_PERMISSION


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": kind, "content": Text(text)}


def shown(text: str) -> list[Json]:
    return [{"type": "content", "content": Text(text)}]


def verbatim(text: str, syntax: str = "") -> list[Json]:
    """Editors render content as Markdown, and a tool's output must stay text."""
    return shown(fenced(text, syntax))


def progress(call_id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id, **fields}


def diffs(path: str, unified: str) -> list[Json]:
    """One for each hunk, since the log keeps a unified diff and not the two files."""
    found: list[Json] = []
    for hunk in re.split(r"(?m)^@@ .*\n", unified)[1:]:
        rows = re.findall(r"(?m)^([-+ ])(.*)(?:\n\\ No newline.*|(\n))", hunk)
        old, new = ("".join(text + end for sign, text, end in rows if sign != it) for it in "+-")
        created = unified.startswith("--- /dev/null")
        found.append(
            {"type": "diff", "path": path, "oldText": None if created else old, "newText": new}
        )
    return found


def updates(session: Session, record: Record) -> Iterator[Json]:
    match record:
        case UserSaid(message=message) if message.source == "user":
            yield chunk("user_message_chunk", message.text)
        case AssistantSaid(message=message):
            texts = (("reasoning", message.reasoning), ("text", message.text))
            yield from (chunk(CHUNKS[kind], text) for kind, text in texts if text)
        case ToolCalled():
            update = _begun(record.call_id, f"{record.name} {record.title}".strip(), record.kind)
            with suppress(ValueError):
                update["rawInput"] = Call("", "", record.arguments).parse()
            yield update
        case ToolReturned(message=message):
            meta = record.meta or {}
            path, diff = meta.get("path"), meta.get("diff")
            changed = diffs(path, diff) if path and isinstance(diff, str) else []
            yield progress(
                message.call_id,
                status="failed" if message.is_error else "completed",
                content=changed or verbatim(message.text),
                locations=[{"path": path}] if isinstance(path, str) else [],
            )
        case SubagentStarted():
            yield _begun(f"subagent-{record.id}", f"Subagent: {record.description}", "think")
        case SubagentFinished(reason=reason):
            status = "completed" if reason.kind == "completed" else "failed"
            content = shown(reason.message or record.answer or reason.kind)
            yield progress(f"subagent-{record.id}", status=status, content=content)
        case TodosWritten():
            entries = [
                {"content": it.content, "status": it.status, "priority": "medium"}
                for it in record.todos
            ]
            yield {"sessionUpdate": "plan", "entries": entries}
        case Title():
            yield {"sessionUpdate": "session_info_update", "title": record.title}
        case PermissionSet() | PlanMode():
            yield {"sessionUpdate": "current_mode_update", "currentModeId": mode_of(session)}
        case Notice():
            kind = "reasoning" if record.level == "info" else "text"
            mark = {"_meta": {"dsh/notice": record.level}}  # so that it is not taken for the answer
            yield chunk(CHUNKS[kind], f"\n\ndsh: {record.text}\n\n") | mark
        case _:
            pass


def _begun(call_id: str, title: str, kind: str) -> Json:
    fields = {"toolCallId": call_id, "title": title, "kind": kind, "status": "in_progress"}
    return {"sessionUpdate": "tool_call", **fields}
