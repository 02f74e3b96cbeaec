"""The methods of the SDK protocol, and its notifications."""

import asyncio
import os
import sys
from contextlib import suppress

import msgspec

from dsh.agent import Agent, Agents, Phase, agent_delta, agent_status, workspace_of
from dsh.approval import DENY, ApprovalRequest, Decision, approval_request
from dsh.attachments import Attachments
from dsh.core import (
    App,
    ConfigError,
    Context,
    DshError,
    Failure,
    Next,
    plugin,
    plugin_failed,
    printable,
)
from dsh.history import ModelSelected
from dsh.jsonrpc import INVALID_PARAMS, Peer, RpcError, claim_stdio
from dsh.llm import DefaultModel, Delta, Json, ModelChoice, Models, Text, text_of
from dsh.session import Event, Record, Session, Sessions, session_event
from dsh.subagents import SubagentFinished, SubagentStarted, children_of, settle_family, stop_family

from ._events import shaped
from ._params import About, Enter, Initialize, Prompt, Verdict

_SERVER = {"name": "deepseek-harness-sdk-runtime", "version": "0.2.1"}  # the protocol's, as spoken
_PROVIDERS = {"deepseek-official": "deepseek"}


class DirectoryChanged(Record, frozen=True):
    TYPE = "working-directory/change"
    cwd: str


class _Client:
    """What the client has asked for. It outlasts a reload."""

    cwd: str | None = None
    choice: ModelChoice | None = None
    answers_approvals = False


class Server:
    def __init__(self, ctx: Context, agents: Agents, sessions: Sessions, models: Models) -> None:
        self._ctx = ctx
        self._agents = agents
        self._sessions = sessions
        self._models = models
        self._client = ctx.keep("client", _Client)
        self._opening = asyncio.Lock()
        self._busy: set[str] = set()
        self._done = asyncio.Event()
        self._peer: Peer

    async def run(self) -> int:
        peer = self._peer = self._ctx.keep("stdio", claim_stdio)()
        peer.on("initialize")(self._initialize)
        peer.on("session/prompt")(self._prompt)
        peer.on("session/resume")(self._resume)
        peer.on("session/cancel")(self._cancel)
        peer.on("session/working-directory/get")(self._get_directory)
        peer.on("session/working-directory/set")(self._set_directory)
        peer.on("approvals/enable")(self._enable_approvals)
        peer.on("shutdown")(self._shut_down)
        self._ctx.on(session_event)(self._on_event)
        self._ctx.on(agent_status)(self._on_status)
        self._ctx.on(agent_delta)(self._on_delta)
        self._ctx.on(approval_request)(self._ask)
        self._ctx.spawn(peer.serve()).add_done_callback(lambda _: self._done.set())
        await self._done.wait()
        await peer.flush()
        return 0

    # Methods

    def _initialize(self, params: Initialize) -> Json:
        cwd, choice = workspace_of(params.cwd), self._ctx.require(DefaultModel).choice
        if params.provider or params.model:
            provider = _PROVIDERS.get(params.provider or "", params.provider or choice.provider)
            choice = self._models.choose(self._ctx, f"{provider}/{params.model or ''}", choice)
        if params.max_tokens is not None and params.max_tokens < 1:
            raise RpcError(INVALID_PARAMS, "maxTokens must be at least 1.")
        effort, most = params.reasoning_effort or choice.effort, params.max_tokens
        choice = ModelChoice(choice.provider, choice.model, effort, most or choice.max_tokens)
        asked = params != Initialize(params.cwd)
        self._client.cwd, self._client.choice = cwd, choice if asked else None
        return {"serverInfo": _SERVER}

    async def _prompt(self, params: Prompt) -> Json:
        content = [
            it if isinstance(it, Text) else self._ctx.require(Attachments).store(it.data)
            for it in params.content_blocks
        ]
        if all(isinstance(it, Text) for it in content) and not text_of(content).strip():
            raise RpcError(INVALID_PARAMS, "the prompt is empty. Put a text in contentBlocks.")
        agent = await self._open(params.session_id)
        self._models.check(agent.ctx, agent.model)
        return {"messageId": agent.followup(content)}

    async def _resume(self, params: About) -> Json:
        await self._open(params.session_id, create=False)
        return {}

    async def _cancel(self, params: About) -> Json:
        async with self._opening:  # a prompt that came first must be queued first
            agent = self._agents.live.get(params.session_id)
        if agent is None:
            raise DshError(f"session {params.session_id!r} is not open, so nothing runs in it.")
        agent.withdraw()
        await stop_family(agent)
        return {}

    async def _get_directory(self, params: About) -> Json:
        agent = await self._open(params.session_id)
        if not os.path.isdir(agent.cwd):
            agent.cwd = agent.session.header.cwd
        return {"cwd": agent.cwd}

    async def _set_directory(self, params: Enter) -> Json:
        agent = await self._open(params.session_id)
        folder, origin = (
            workspace_of(os.path.join(agent.cwd, params.path)),
            agent.session.header.cwd,
        )
        outside = os.path.commonpath([folder, origin]) != origin
        if outside and agent.workplace.permission == "workspace-write":
            raise DshError(
                f"{folder} is outside {origin}, and entering it would let tools write there. "
                "Initialize with a cwd that holds both."
            )
        agent.cwd = agent.session.append(DirectoryChanged(folder)).data.cwd
        return {"cwd": folder}

    def _enable_approvals(self, _: Json) -> Json:
        self._client.answers_approvals = True
        return {}

    async def _shut_down(self, _: Json) -> Json:
        await self._agents.close()
        self._done.set()
        return {}

    async def _open(self, session_id: str, *, create: bool = True) -> Agent:
        def configure(agent: Agent) -> None:
            if (moved := agent.session.latest(DirectoryChanged)) and os.path.isdir(moved.cwd):
                agent.cwd = moved.cwd
            if (choice := self._client.choice) and agent.model != choice:
                agent.session.append(ModelSelected(choice))

        async with self._opening:
            if create and session_id not in self._agents.live and not self._is_stored(session_id):
                return await self._agents.create(
                    self._client.cwd, session_id=session_id, setup=configure
                )
            return await self._agents.resume(session_id, setup=configure)

    def _is_stored(self, session_id: str) -> bool:
        with suppress(ConfigError):
            self._sessions.store.header_line(session_id)
            return True
        return False

    # What the client hears

    def _on_event(self, session: Session, event: Event[Record]) -> None:
        notify, record = self._peer.notify, event.data
        if isinstance(record, SubagentStarted):
            notify("subagent.started", {"parentSessionId": session.id, "childSessionId": record.id})
        notify("session.event", {"sessionId": session.id, "event": shaped(session, event)})
        if isinstance(record, SubagentFinished):
            finished = {
                "provider": children_of(session)[record.id].started.provider,
                "agentId": record.id,
                "parentSessionId": session.id,
                "childSessionId": record.id,
                "status": "ok" if record.reason.kind == "completed" else "error",
                "stopReason": record.reason.kind,
                "lastAssistantMessage": [Text(record.answer)],
            }
            notify("subagent.finished", finished)

    def _on_delta(self, agent: Agent, delta: Delta) -> None:
        params = {"sessionId": agent.id, "kind": delta.kind, "text": delta.text}
        self._peer.notify("session.delta", params)

    def _on_status(self, agent: Agent, phase: Phase) -> None:
        async def until_settled() -> None:
            await settle_family(agent)
            self._busy.remove(agent.id)
            self._peer.notify("session.status", {"sessionId": agent.id, "status": "idle"})

        if phase == "running" and agent.id not in self._busy:
            self._busy.add(agent.id)
            self._peer.notify("session.status", {"sessionId": agent.id, "status": "running"})
            self._ctx.spawn(until_settled())

    async def _ask(
        self, next: Next[ApprovalRequest, Decision], request: ApprovalRequest
    ) -> Decision:
        if not self._client.answers_approvals:  # a client that does not know to answer would hang
            return await next(request)
        params = {
            "sessionId": request.agent and request.agent.id,
            "id": request.id,
            "toolName": request.tool,
            "callId": request.call_id,
            **{
                it: getattr(request, it)
                for it in ("reason", "command", "path", "detail", "choices")
            },
        }
        try:
            verdict = msgspec.convert(await self._peer.request("approval/request", params), Verdict)
        except (DshError, msgspec.ValidationError) as error:
            return Decision(DENY, f"the client gave no valid answer ({error}).")
        choices = {choice.id: choice for choice in request.choices}
        return Decision(choices.get(verdict.outcome, DENY), verdict.note)


@plugin
def sdk(ctx: Context, agents: Agents, sessions: Sessions, models: Models) -> App:
    """Serves a program over JSON-RPC on stdin and stdout."""

    @ctx.on(plugin_failed)
    def report(failure: Failure) -> None:
        print(printable(f"dsh: plugin {failure}"), file=sys.stderr)

    return Server(ctx, agents, sessions, models)
