"""Builds a step's request from the log, sends it until it is answered, and logs the reply."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from dsh.agent import Agent, agent_request, agent_request_error
from dsh.core import Context, service
from dsh.history import (
    AssistantSaid,
    History,
    OutsideTools,
    RequestFailed,
    RequestHeader,
    RequestSent,
    UserSaid,
)
from dsh.invariants import Invariants
from dsh.llm import AssistantMessage, Body, Call, ModelChoice, ModelError, Models, Request
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tools

from ._recorder import Recorder


class Outgoing(NamedTuple):
    """The subject of invariants: a step's request, after all listeners, about to be sent."""

    agent: Agent
    request: Request


def build_request(
    session_id: str, header: RequestHeader, history: History, max_tokens: int | None
) -> Request:
    """The request that the log stands for."""
    choice = replace(header.choice, max_tokens=max_tokens)
    messages = history.messages.copy()
    return Request(choice, header.system, messages, header.tools, session_id, history.cache)


async def _keep(choice: ModelChoice) -> ModelChoice:
    return choice


@service("requests")
class Requests:
    def __init__(
        self,
        ctx: Context,
        models: Models,
        prompt: SystemPrompt,
        tools: Tools,
        invariants: Invariants,
    ) -> None:
        self._ctx = ctx
        self._models = models
        self._prompt = prompt
        self._tools = tools
        self._invariants = invariants

    async def ask(
        self, agent: Agent, on_call: Callable[[Call], None] | None = None
    ) -> AssistantMessage:
        """The model's logged reply to the agent's history. `on_call` hears calls as they stream."""
        attempts, current = count(1), self
        while True:
            try:
                return await current._attempt(agent, Recorder(agent, on_call))
            except ModelError as error:
                agent.session.append(RequestFailed(error.kind, str(error)))
                if not await agent.ctx.serial(agent_request_error, agent, error, next(attempts)):
                    raise
            current = self._ctx.require(Requests)  # a reload may have passed while a retry waited
            for fact in current._prompt.news(agent):  # a repair may have compacted them away
                agent.session.append(UserSaid(fact))

    async def _attempt(self, agent: Agent, recorder: Recorder) -> AssistantMessage:
        session = agent.session
        choice = await agent.ctx.waterfall(agent_request, _keep, agent.model, agent)
        price = self._models.info(agent.ctx, choice).price
        header = self._header(agent, replace(choice, max_tokens=None))
        request = build_request(agent.id, header, agent.history, choice.max_tokens)

        def before_sending(request: Request, body: Body) -> None:
            self._invariants.check(agent.ctx, Outgoing(agent, request))
            session.append(RequestSent(body.digest, len(body.data), request.choice.max_tokens))

        try:
            reply = await self._models.stream(agent.ctx, request, recorder, before_sending)
        except asyncio.CancelledError:
            if shown := recorder.shown():
                partial = AssistantMessage(shown, choice.provider, choice.model)
                session.append(AssistantSaid(partial, finish="aborted"))
            raise
        finally:
            recorder.flush()
        message = replace(recorder.tidy(reply), provider=choice.provider, model=choice.model)
        said = AssistantSaid(message, reply.usage, reply.finish, price and price.of(reply.usage))
        return session.append(said).data.message

    def _header(self, agent: Agent, choice: ModelChoice) -> RequestHeader:
        now = RequestHeader(choice, self._prompt.assemble(agent), self._tools.schemas(agent.ctx))
        logged = agent.session.latest(RequestHeader)
        if logged and not (now := now.after(logged)).changed:
            return logged
        outside = OutsideTools(self._tools.outside(agent.ctx))
        if outside != (agent.session.latest(OutsideTools) or OutsideTools(())):
            agent.session.append(outside)
        return agent.session.append(now).data
