"""Writes what a program does into its child's log, as if the child had done it."""

import asyncio

import msgspec

from dsh.agent import Agent, agent_delta
from dsh.history import AssistantSaid, SideUsage, ToolCalled, ToolKind, ToolReturned
from dsh.llm import AssistantMessage, Call, Delta, Reasoning, Text, ToolMessage, Usage

_RESULT_LIMIT = 50_000


class Transcript:
    def __init__(self, agent: Agent, program: str) -> None:
        self.between_calls = asyncio.Event()  # set when the last open call gets its result
        self._agent = agent
        self._program = program
        self._said: list[Delta] = []
        self._open: dict[str, Call] = {}

    def say(self, text: str, *, reasoning: bool = False) -> None:
        self._said.append(delta := Delta("reasoning" if reasoning else "text", text))
        self._agent.ctx.emit(agent_delta, self._agent, delta)

    def call(
        self, key: str, name: str, arguments: object, title: str = "", kind: ToolKind = "other"
    ) -> None:
        """`key` is the program's id for the call, which need not be unique in the log."""
        session = self._agent.session
        encoded = msgspec.json.encode(arguments or {}).decode()
        call = self._open[key] = Call(f"call_{session.next_seq}", name, encoded)
        self.flush(call)
        session.append(ToolCalled(call.id, name, encoded, " ".join(title.split())[:200], kind))

    def result(self, key: str, text: str, *, failed: bool) -> None:
        if call := self._open.pop(key, None):
            message = ToolMessage(call.id, call.name, (Text(text[:_RESULT_LIMIT]),), failed)
            self._agent.session.append(ToolReturned(message))
            if not self._open:
                self.between_calls.set()

    def spend(self, usage: Usage, cost: float | None = None) -> None:
        self._agent.session.append(SideUsage(self._program, usage, cost))

    def flush(self, *calls: Call) -> None:
        """End the current message."""
        said, self._said = self._said, []
        reasoning, text = (
            "".join(it.text for it in said if it.kind == kind) for kind in ("reasoning", "text")
        )
        if content := (*(it for it in (Reasoning(reasoning), Text(text)) if it.text), *calls):
            self._agent.session.append(AssistantSaid(AssistantMessage(content, self._program)))

    def close(self) -> None:
        for key in list(self._open):
            self.result(key, "Error: the program gave no result for this call.", failed=True)
        self.flush()
