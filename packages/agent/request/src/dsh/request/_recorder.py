"""Takes one attempt's stream to the screens and the log."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from dsh.agent import Agent, agent_delta
from dsh.history import AssistantChunk
from dsh.llm import AssistantMessage, Call, Delta, Reasoning, Reply, Text, well_formed

_RUN_SECONDS = 0.25


class Recorder:
    def __init__(self, agent: Agent, on_call: Callable[[Call], None] | None) -> None:
        self._agent = agent
        self._on_call = on_call
        self._run: list[Delta] = []
        self._run_began = 0.0
        self._logged: list[AssistantChunk] = []
        self._streamed_ids: set[str] = set()

    def __call__(self, item: Delta | Call) -> None:
        if isinstance(item, Call):
            if self._on_call and item.name:
                self._on_call(self._with_unique_id(item, self._streamed_ids))
            return
        now = asyncio.get_running_loop().time()
        if self._run and (item.kind != self._run[0].kind or now - self._run_began > _RUN_SECONDS):
            self.flush()
        if not self._run:
            self._run_began = now
        self._run.append(item)
        self._agent.ctx.emit(agent_delta, self._agent, item)

    def flush(self) -> None:
        if run := self._run:
            self._run = []
            chunk = AssistantChunk(run[0].kind, "".join(delta.text for delta in run))
            self._logged.append(chunk)
            self._agent.session.append(chunk)

    def shown(self) -> tuple[Reasoning | Text, ...]:
        """What the user has seen of a reply that will not be finished."""
        self.flush()
        reasoning, text = (
            well_formed("".join(chunk.text for chunk in self._logged if chunk.kind == kind))
            for kind in ("reasoning", "text")
        )
        return tuple(block for block in (Reasoning(reasoning), Text(text)) if block.text)

    def tidy(self, reply: Reply) -> AssistantMessage:
        """Without nameless or unfinished calls, and with the ids that the stream's calls got."""
        message, blocks = reply.message, list(reply.message.content)
        last = blocks[-1] if blocks and reply.finish != "stop" else None
        if isinstance(last, Call) and not last.arguments.strip():
            blocks.pop()  # cut off before its arguments, it would pass for a call with none
        taken: set[str] = set()
        content = tuple(
            self._with_unique_id(block, taken) if isinstance(block, Call) else block
            for block in blocks
            if not isinstance(block, Call) or block.name
        )
        return replace(message, content=content)

    def _with_unique_id(self, call: Call, taken: set[str]) -> Call:
        known, call_id, number = self._agent.history.call_ids, call.id, len(taken)
        while not call_id or call_id in known or call_id in taken:
            call_id = f"call_{len(known)}_{number}"
            number += 1
        taken.add(call_id)
        return call if call_id == call.id else replace(call, id=call_id)
