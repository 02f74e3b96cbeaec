"""What is on its way to the log: the reply that streams, and the output of running calls."""

import os
import re

from dsh.agent import Agent, agent_closing, agent_delta
from dsh.core import Context
from dsh.history import AssistantSaid, RequestFailed, StepEnd, ToolReturned, TurnEnd
from dsh.llm import Delta
from dsh.session import Event, Record, Session, session_event
from dsh.tools import ToolCall, tools_output
from dsh.web import Web

_PIECE = 1000
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")
_CONTINUES = re.compile(r"\s|[-*+>|\d]|$")


class Stream:
    """A reply so far. Its finished paragraphs are set aside, so that each is drawn only once."""

    def __init__(self) -> None:
        self.id = os.urandom(4).hex()
        self.reasoning = ""
        self.pieces: list[str] = []
        self.tail = ""
        self.fence = ""  # that of the code block that the tail ends in
        self._scanned = 0
        self._after_blank = False

    def settle(self) -> None:
        """Move what later text can no longer change from `tail` to `pieces`."""
        while (end := self.tail.find("\n", self._scanned)) >= 0:
            start, line = self._scanned, self.tail[self._scanned : end]
            self._scanned = end + 1
            if self._after_blank and start > _PIECE and not _CONTINUES.match(line):
                self.pieces.append(self.tail[:start])
                self.tail, self._scanned = self.tail[start:], self._scanned - start
            if found := _FENCE.match(line):
                closes = found[1].startswith(self.fence) and not found[2].strip()
                self.fence = ("" if closes else self.fence) if self.fence else found[1]
            self._after_blank = not line.strip() and not self.fence


class Streams:
    def __init__(self, ctx: Context, web: Web) -> None:
        self.replies = ctx.keep("replies", dict[str, Stream])  # by session
        self.calls = ctx.keep("calls", dict[str, dict[str, ToolCall]])

        @ctx.on(agent_delta)
        def streamed(agent: Agent, delta: Delta) -> None:
            if (stream := self.replies.get(agent.id)) is None:
                stream = self.replies[agent.id] = Stream()
            if delta.kind == "text":
                stream.tail += delta.text
            else:
                stream.reasoning += delta.text
            web.changed(agent.id)

        @ctx.on(tools_output)
        def shown(call: ToolCall) -> None:
            self.calls.setdefault(call.agent.id, {})[call.id] = call
            web.changed(call.agent.id)

        @ctx.on(session_event)
        def logged(session: Session, event: Event[Record]) -> None:
            if isinstance(record := event.data, AssistantSaid | RequestFailed):
                self.replies.pop(session.id, None)
            elif isinstance(record, ToolReturned):
                self.calls.get(session.id, {}).pop(record.message.call_id, None)
            elif isinstance(record, StepEnd | TurnEnd):
                self._forget(session.id)

        @ctx.on(agent_closing)
        async def closed(agent: Agent) -> None:
            self._forget(agent.id)

    def output(self, session_id: str, call_id: str) -> str:
        call = self.calls.get(session_id, {}).get(call_id)
        return call.output.tail if call else ""

    def _forget(self, session_id: str) -> None:
        self.replies.pop(session_id, None)
        self.calls.pop(session_id, None)
