"""Log events in the shapes that clients of the original expect. Other events pass as they are."""

from dsh.agent import Inbox, Queued
from dsh.approval import ApprovalDecided
from dsh.history import (
    AssistantChunk,
    AssistantSaid,
    Progress,
    Reason,
    RequestHeader,
    StepEnd,
    StepStart,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
    UserSaid,
)
from dsh.llm import Json, UserMessage
from dsh.session import Event, Record, Session

_SURFACE = (UserSaid, AssistantSaid, ToolReturned)
_OUTCOMES = {"once": "allowed-once", "deny": "rejected"}


def shaped(session: Session, event: Event[Record]) -> Json:
    record = event.data
    data = _data(session, event)
    kind = "agent/inbox/spliced" if isinstance(record, Queued) else event.type
    wire: Json = {"type": kind, "seq": event.seq, "time": int(event.time), "data": data or record}
    if isinstance(record, _SURFACE):
        wire["surfaceOp"] = "append"
    elif data is None and not isinstance(record, TurnStart | StepStart | StepEnd):
        wire["ignorable"] = True
    return wire


def _data(session: Session, event: Event[Record]) -> Json | None:
    def in_step(**fields: object) -> Json:
        progress = session.project(Progress)
        return {"turn": progress.turn, "step": progress.step, **fields}

    match record := event.data:
        case AssistantChunk():
            return in_step(chunk={"type": f"{record.kind}-delta", "text": record.text})
        case AssistantSaid(message=message, usage=usage):
            source = {"kind": "model", "provider": message.provider, "model": message.model}
            return in_step(
                message=_message(f"{session.id}-{event.seq}", "assistant", message.content, source),
                usage={
                    "inputTokens": usage.input_tokens,
                    "outputTokens": usage.output_tokens,
                    "cacheReadTokens": usage.cache_read_tokens,
                    "cacheWriteTokens": usage.cache_write_tokens,
                    "totalTokens": usage.total_tokens,
                },
                cost=record.cost,
            )
        case ToolCalled():
            call = {"callId": record.call_id, "name": record.name, "arguments": record.arguments}
            return in_step(**call, title=record.title)
        case ToolReturned(message=result):
            source = {"kind": "tool", "callId": result.call_id}
            message = _message(f"{session.id}-{event.seq}", "tool", result.content, source)
            message |= {"toolCallId": result.call_id, "isError": result.is_error}
            return in_step(message=message, meta=record.meta or {})
        case UserSaid():
            return _user(record.message, f"{session.id}-{event.seq}")
        case Queued():
            pending = session.project(Inbox).pending.values()
            ahead = sum(it.target == record.target and it != record for it in pending)
            return {"target": record.target, "start": ahead, "inserted": [_user(record.message)]}
        case TurnEnd():
            return {"turn": record.turn, "reason": _reason(record.reason)}
        case RequestHeader(choice=choice):
            config = {"provider": choice.provider, "model": choice.model}
            config |= {"reasoningEffort": choice.effort} if choice.effort else {}
            return {"header": {"config": config, "system": record.system, "tools": record.tools}}
        case ApprovalDecided():
            return {"id": record.id, "outcome": _OUTCOMES.get(record.outcome, record.outcome)}
        case _:
            return None


def _message(message_id: str, role: str, content: object, source: Json) -> Json:
    return {"id": message_id, "role": role, "content": content, "source": source}


def _user(message: UserMessage, stand_in: str = "") -> Json:
    return _message(message.id or stand_in, "user", message.content, {"kind": message.source})


def _reason(reason: Reason) -> Json:
    if reason.kind == "error":
        return {"kind": "error", "error": {"message": reason.message, "code": "UNKNOWN"}}
    return {"kind": reason.kind, **({"message": reason.message} if reason.message else {})}
