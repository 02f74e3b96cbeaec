"""From log events to spans, by OpenTelemetry's conventions for generative AI.

A turn is `invoke_agent`. Within it, each attempt at a request is `chat`, each call is
`execute_tool`, and a subagent's turns are its children.
"""

from typing import Any

import msgspec
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from dsh.history import (
    AssistantSaid,
    HistoryEdited,
    RequestFailed,
    RequestHeader,
    RequestSent,
    SideUsage,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
    UserSaid,
)
from dsh.llm import AssistantMessage, Json, Usage
from dsh.session import Event, Record, Session

_PROVIDERS = {
    "deepseek-anthropic": "deepseek",
    "deepseek-official": "deepseek",
    "gemini": "gcp.gemini",
}
_FINISHES = {"filtered": "content_filter", "aborted": "error"}
_LONGEST = 32_000  # characters of a text


class _Turn:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.request: Span | None = None
        self.calls: dict[str, Span] = {}
        self.input: list[Json] = []  # since the last reply


class Spans:
    def __init__(self, tracer: Tracer, content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self._turns: dict[str, _Turn] = {}

    def apply(self, session: Session, event: Event[Record]) -> None:
        now, turn = int(event.time * 1e6), self._turns.get(session.id)
        match record := event.data:
            case TurnStart():
                parent = self._turns.get(session.header.parent_session or "")
                span = self._start(session, "invoke_agent", "dsh", parent, now)
                span.set_attributes({"gen_ai.agent.name": "dsh", "dsh.turn": record.turn})
                self._turns[session.id] = _Turn(span)
            case SideUsage():
                span = self._start(session, "chat", "", turn, now)
                span.set_attributes({"dsh.purpose": record.purpose})
                span.set_attributes(_usage(record.usage, record.cost))
                span.end(now)
            case _ if turn:
                self._within(session, turn, record, now)
            case _:
                pass

    def _within(self, session: Session, turn: _Turn, record: Record, now: int) -> None:
        match record:
            case UserSaid() if self._content:
                turn.input.append({"role": "user", "parts": [_text(record.message.text)]})
            case RequestSent() if header := session.latest(RequestHeader):
                provider = _PROVIDERS.get(header.choice.provider, header.choice.provider)
                named = {
                    "gen_ai.provider.name": provider,
                    "gen_ai.request.model": header.choice.model,
                }
                turn.request = self._start(session, "chat", header.choice.model, turn, now)
                turn.request.set_attributes(named)
                turn.span.set_attributes(named)
            case AssistantSaid() if span := turn.request:
                self._answered(span, turn, record)
                span.end(now)
                turn.request, turn.input = None, []
            case RequestFailed() if span := turn.request:
                self._fail(span, record.kind, record.message)
                span.end(now)
                turn.request = None
            case ToolCalled():
                span = self._start(session, "execute_tool", record.name, turn, now)
                span.set_attribute("gen_ai.tool.name", record.name)
                span.set_attribute("gen_ai.tool.call.id", record.call_id)
                self._reveal(span, "gen_ai.tool.call.arguments", record.arguments[:_LONGEST])
                turn.calls[record.call_id] = span
            case ToolReturned() if span := turn.calls.pop(record.message.call_id, None):
                self._reveal(span, "gen_ai.tool.call.result", record.message.text[:_LONGEST])
                if record.message.is_error:
                    self._fail(span, "tool_error", "")
                span.end(now)
            case HistoryEdited():
                turn.span.add_event("dsh.history.edit", {"dsh.reason": record.reason}, now)
            case TurnEnd():
                turn.span.set_attribute("dsh.turn.ending", record.reason.kind)
                for span in filter(None, (turn.request, *turn.calls.values(), turn.span)):
                    if record.reason.kind != "completed":
                        self._fail(span, record.reason.kind, record.reason.message)
                    span.end(now)
                del self._turns[session.id]
            case _:
                pass

    def _start(
        self, session: Session, operation: str, target: str, parent: _Turn | None, now: int
    ) -> Span:
        return self._tracer.start_span(
            f"{operation} {target}".strip(),
            set_span_in_context(parent.span) if parent else Context(),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session.id},
            start_time=now,
        )

    def _answered(self, span: Span, turn: _Turn, said: AssistantSaid) -> None:
        finish = "tool_call" if said.message.calls else _FINISHES.get(said.finish, said.finish)
        span.set_attribute("gen_ai.response.finish_reasons", [finish])
        span.set_attributes(_usage(said.usage, said.cost))
        if self._content:
            output = {"role": "assistant", "parts": _parts(said.message), "finish_reason": finish}
            span.set_attribute("gen_ai.input.messages", msgspec.json.encode(turn.input).decode())
            span.set_attribute("gen_ai.output.messages", msgspec.json.encode([output]).decode())

    def _reveal(self, span: Span, name: str, text: str) -> None:
        if self._content:
            span.set_attribute(name, text)

    def _fail(self, span: Span, kind: str, message: str) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, message if self._content else None)


def _text(text: str) -> Json:
    return {"type": "text", "content": text[:_LONGEST]}


def _parts(message: AssistantMessage) -> list[Json]:
    calls = [{"type": "tool_call", "id": it.id, "name": it.name} for it in message.calls]
    return [_text(message.text), *calls] if message.text else calls


def _usage(usage: Usage, cost: float | None) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        **({} if cost is None else {"dsh.cost": cost}),
    }
