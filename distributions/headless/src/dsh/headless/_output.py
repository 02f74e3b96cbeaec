"""What a run prints as it goes: lines for a person on stderr, or JSON events on stdout."""

import sys
from typing import TextIO

import msgspec

from dsh.agent import Agent, Outcome
from dsh.core import printable
from dsh.history import (
    AssistantSaid,
    StepEnd,
    StepStart,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
)
from dsh.llm import Call, Json, Usage
from dsh.session import Notice, Record

_RESULT_LIMIT = 16_000


def note(text: str) -> None:
    sys.stderr.write(f"{printable(text)}\n")


class PlainOutput:
    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def begin(self, agent: Agent) -> None:
        note(f"dsh: session {agent.id}, {agent.model}, {agent.workplace.permission}")

    def show(self, record: Record) -> None:
        match record:
            case AssistantSaid(message=message) if message.calls and message.text.strip():
                note(message.text.strip())
            case ToolCalled():
                note(f"> {record.name} {record.title}".rstrip())
            case ToolReturned(message=message) if message.is_error:
                first_line = message.text.partition("\n")[0]
                note(f"  {message.name}: {first_line[:300]}")
            case Notice():
                note(f"dsh: {record.text}")
            case _:
                pass

    def end(self, outcome: Outcome) -> None:
        if outcome.succeeded:
            answer = printable(outcome.answer) if self._stdout.isatty() else outcome.answer
            self._stdout.write(answer if answer.endswith("\n") else f"{answer}\n")
        elif outcome.answer.strip():
            note(outcome.answer)


class JsonOutput:
    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout
        self._usage: Usage | None = None

    def begin(self, agent: Agent) -> None:
        self._line("session", sessionId=agent.id, cwd=agent.cwd)

    def show(self, record: Record) -> None:
        match record:
            case TurnStart():
                self._line("status", phase="turn_start", turn=record.turn)
            case StepStart():
                self._usage = None
                self._line("status", phase="step_start", turn=record.turn, step=record.step)
            case StepEnd():
                usage = {"usage": self._usage} if self._usage else {}
                self._line("status", phase="step_end", turn=record.turn, step=record.step, **usage)
            case TurnEnd():
                self._line("status", phase="turn_end", turn=record.turn, reason=record.reason)
            case AssistantSaid(message=message):
                self._usage = record.usage
                for kind, text in (("thinking", message.reasoning), ("text", message.text)):
                    if text:
                        self._line(kind, text=text)
                for call in message.calls:
                    self._line("tool_call", callId=call.id, tool=call.name, input=_input(call))
            case ToolReturned(message=message):
                status, text = "error" if message.is_error else "completed", message.text
                cut = {"truncated": True} if len(text) > _RESULT_LIMIT else {}
                result = text[:_RESULT_LIMIT]
                self._line(
                    "tool_result", callId=message.call_id, status=status, result=result, **cut
                )
            case Notice():
                note(f"dsh: {record.text}")
            case _:
                pass

    def end(self, outcome: Outcome) -> None:
        if outcome.succeeded:
            self._line("final", text=outcome.answer)

    def _line(self, kind: str, **fields: object) -> None:
        self._stdout.write(f"{msgspec.json.encode({'type': kind, **fields}).decode()}\n")
        self._stdout.flush()


def _input(call: Call) -> Json | str:
    try:
        return call.parse()
    except ValueError:
        return call.arguments
