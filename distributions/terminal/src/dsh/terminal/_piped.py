"""With no terminal to draw on: one turn, with the answer on stdout and the rest on stderr."""

import sys
from contextlib import redirect_stdout

from dsh.agent import Agents, settle
from dsh.core import ConfigError, Context, DshError, printable
from dsh.history import ToolCalled
from dsh.llm import Models
from dsh.screen import ending
from dsh.session import Event, Notice, Record, Session, session_event

from ._config import Config


class Piped:
    def __init__(self, ctx: Context, agents: Agents, config: Config, prompt: str) -> None:
        self._prompt = prompt
        self._ctx = ctx
        self._agents = agents
        self._config = config
        self._started = ctx.keep("piped", list[str])  # a reload must not send the prompt again
        ctx.on(session_event)(self._report)

    async def run(self) -> int:
        with redirect_stdout(sys.stderr):
            if not self._started:
                await self._start()
            outcome = await settle(await self._agents.resume(self._started[0]))
        if not outcome.succeeded:
            raise DshError(ending(outcome.reason) or "the turn ended with no answer.")
        print(printable(outcome.answer).rstrip("\n"))
        return 0

    async def _start(self) -> None:
        config = self._config
        if not self._prompt:
            raise ConfigError(
                'the output is not a terminal that dsh can draw on. Give a prompt: dsh "do this".'
            )
        agent = await self._agents.open(
            config.workspace, resume=config.resume, latest=config.latest
        )
        self._ctx.require(Models).check(agent.ctx, agent.model)
        self._started.append(agent.id)
        agent.followup(self._prompt)

    def _report(self, session: Session, event: Event[Record]) -> None:
        record = event.data
        if isinstance(record, Notice | ToolCalled) and not session.header.parent_session:
            text = record.text if isinstance(record, Notice) else f"{record.name} {record.title}"
            print(printable(f"dsh: {text}"), file=sys.stderr)
