"""The methods of the Agent Client Protocol, version 1."""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from dsh.agent import Agent, Agents, agent_delta, workspace_of
from dsh.approval import ApprovalRequest, Decision, approval_request
from dsh.core import App, Context, DshError, Failure, Next, plugin, plugin_failed, printable
from dsh.course import PlanMode
from dsh.history import title_of
from dsh.jsonrpc import INVALID_PARAMS, Peer, RpcError, claim_stdio
from dsh.llm import Delta, Json
from dsh.mcp import McpServers
from dsh.questions import Answer, Question, question_asked
from dsh.session import Event, Notice, Record, Session, Sessions, session_event
from dsh.tools import ToolCall, tools_output
from dsh.workplace import PermissionSet

from ._asking import answer, approve
from ._params import (
    About,
    Initialize,
    ListSessions,
    LoadSession,
    McpServer,
    NewSession,
    Prompt,
    SetMode,
)
from ._thread import Thread
from ._updates import CHUNKS, LIVE, chunk, progress, updates, verbatim

_CAPABILITIES = {
    "loadSession": True,
    "mcpCapabilities": {"http": True, "sse": True},
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "sessionCapabilities": {"list": Json(), "close": Json()},
}
_SHOWN = frozenset((*LIVE, Notice, PermissionSet, PlanMode))
_PAGE = 50
_OUTPUT_SECONDS = 0.1


class Server:
    def __init__(self, ctx: Context, agents: Agents, sessions: Sessions) -> None:
        self._ctx = ctx
        self._agents = agents
        self._sessions = sessions
        self._threads: dict[str, Thread] = {}
        self._output_due: set[str] = set()
        self._peer: Peer

    async def run(self) -> int:
        peer = self._peer = self._ctx.keep("stdio", claim_stdio)()
        for agent in self._agents.live.values():  # there are some only after a reload
            if not agent.parent:
                self._threads[agent.id] = Thread(peer, agent)
        peer.on("initialize")(self._initialize)
        peer.on("session/new")(self._new)
        peer.on("session/load")(self._load)
        peer.on("session/list")(self._list)
        peer.on("session/close")(self._close)
        peer.on("session/prompt")(self._prompt)
        peer.on("session/cancel")(self._cancel)
        peer.on("session/set_mode")(self._set_mode)
        self._ctx.on(session_event)(self._on_event)
        self._ctx.on(agent_delta)(self._on_delta)
        self._ctx.on(tools_output)(self._on_output)
        self._ctx.on(approval_request)(self._approve)
        self._ctx.on(question_asked)(self._ask)
        await peer.serve()
        await peer.flush()
        return 0

    # Methods

    def _initialize(self, _: Initialize) -> Json:
        from importlib.metadata import version

        info = {"name": "dsh", "version": version("dsh-acp")}
        return {"protocolVersion": 1, "agentCapabilities": _CAPABILITIES, "agentInfo": info}

    async def _new(self, params: NewSession) -> Json:
        agent = await self._agents.create(_workspace(params.cwd))
        return {"sessionId": agent.id, "modes": self._open(agent, params.mcp_servers).modes()}

    async def _load(self, params: LoadSession) -> Json:
        agent = await self._agents.open(
            _workspace(params.cwd), resume=params.session_id, latest=False
        )
        thread = self._open(agent, params.mcp_servers)
        thread.replay()
        return {"modes": thread.modes()}

    def _open(self, agent: Agent, servers: Sequence[McpServer]) -> Thread:
        problems = self._add_servers(agent, servers)

        def greet() -> None:
            thread.announce_commands()
            for problem in problems:
                agent.notify(problem, warning=True)

        thread = self._threads.setdefault(agent.id, Thread(self._peer, agent))
        asyncio.get_running_loop().call_soon(greet)  # once the editor knows the session's id
        return thread

    def _add_servers(self, agent: Agent, servers: Sequence[McpServer]) -> list[str]:
        """In place of those that the editor gave for this session before. Says which it refused."""
        given = self._ctx.keep("mcp", WeakKeyDictionary[Agent, list[Callable[[], None]]])
        for withdraw in given.pop(agent, []):
            withdraw()
        problems: list[str] = []
        for it in servers:
            try:
                mcp = agent.ctx.require(McpServers)
                withdraw = mcp.add(agent.ctx, it.name, it.definition(agent.cwd))
                given.setdefault(agent, []).append(withdraw)
            except DshError as error:
                problems.append(f"The editor's MCP server {it.name} is not used: {error}")
        return problems

    def _list(self, params: ListSessions) -> Json:
        if not (params.cursor or "0").isdecimal():
            raise RpcError(INVALID_PARAMS, "give a cursor that session/list returned.")
        start, found = int(params.cursor or 0), list[Json]()
        stored = self._sessions.store.list(params.cwd and os.path.realpath(params.cwd))
        for it in stored[start : start + _PAGE]:
            with suppress(DshError), closing(self._sessions.open(it.id)) as session:
                if not session.header.parent_session:
                    title, when = title_of(session), datetime.fromtimestamp(it.modified, UTC)
                    place = {"sessionId": it.id, "cwd": session.header.cwd}
                    found.append(place | {"title": title or None, "updatedAt": when})
        more = {"nextCursor": str(start + _PAGE)} if stored[start + _PAGE :] else {}
        return {"sessions": found, **more}

    async def _close(self, params: About) -> Json:
        await self._thread(params).agent.close()
        self._threads.pop(params.session_id, None)
        return {}

    async def _prompt(self, params: Prompt) -> Json:
        return await self._thread(params).prompt(params.content(self._ctx))

    def _cancel(self, params: About) -> None:
        self._thread(params).cancel()

    def _set_mode(self, params: SetMode) -> Json:
        self._thread(params).set_mode(params.mode_id)
        return {}

    def _thread(self, params: About) -> Thread:
        if (thread := self._threads.get(params.session_id)) is None:
            why = f"session {params.session_id!r} is not open. Use session/new or session/load."
            raise RpcError(INVALID_PARAMS, why)
        return thread

    # What the editor hears

    def _on_event(self, session: Session, event: Event[Record]) -> None:
        if type(record := event.data) in _SHOWN and (thread := self._threads.get(session.id)):
            for update in updates(session, record):
                thread.send(update)

    def _on_delta(self, agent: Agent, delta: Delta) -> None:
        if thread := self._threads.get(agent.id):
            thread.send(chunk(CHUNKS[delta.kind], delta.text))

    def _on_output(self, call: ToolCall) -> None:
        def show() -> None:
            self._output_due.discard(call.id)
            if call.id in call.agent.history.open_calls and thread:
                thread.send(progress(call.id, content=verbatim(call.output.tail)))

        if (thread := self._threads.get(call.agent.id)) and call.id not in self._output_due:
            self._output_due.add(call.id)
            asyncio.get_running_loop().call_later(_OUTPUT_SECONDS, show)

    async def _approve(
        self, next: Next[ApprovalRequest, Decision], request: ApprovalRequest
    ) -> Decision:
        if request.agent is None or request.agent.root.id not in self._threads:
            return await next(request)
        return await approve(self._peer, request.agent.root.id, request)

    async def _ask(
        self, agent: Agent, questions: Sequence[Question], document: str
    ) -> Sequence[Answer] | None:
        key = f"question-{time.time_ns()}"
        return await answer(self._peer, agent.root.id, questions, document, key)


def _workspace(cwd: str) -> str:
    if not os.path.isabs(cwd):
        raise RpcError(INVALID_PARAMS, f"cwd must be an absolute path, not {cwd!r}.")
    return workspace_of(cwd)


@plugin
def acp(ctx: Context, agents: Agents, sessions: Sessions) -> App:
    """Serves an editor over the Agent Client Protocol, on stdin and stdout."""

    @ctx.on(plugin_failed)
    def report(failure: Failure) -> None:
        print(printable(f"dsh: plugin {failure}"), file=sys.stderr)

    return Server(ctx, agents, sessions)
