"""Mounts a profile in the caller's event loop."""

import asyncio
import inspect
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Self, TypedDict, TypeVar, Unpack

from dsh.agent import Agent, Agents, agent_delta
from dsh.approval import DENY, ONCE, ApprovalRequest, Decision, approval_request
from dsh.core import ConfigError, Context, Failure, Home, Host, Plugin, Row, nearest, plugin_failed
from dsh.history import ModelSelected
from dsh.llm import Content, Delta, Models
from dsh.session import Event as Logged
from dsh.session import Record, Session, Sessions, session_event
from dsh.tools import Tools
from dsh.workplace import PERMISSIONS, Permission

from ._conversation import AsyncConversation, Event, Listener, Result
from ._tools import ToolFunction, tool

T = TypeVar("T")
Approver = Callable[[ApprovalRequest], bool | Awaitable[bool]]


class Options(TypedDict, total=False):
    workspace: str | Path  # by default, the current folder
    model: str  # PROVIDER/MODEL
    permission: Permission
    tools: Sequence[Callable[..., object] | ToolFunction]  # typed functions with docstrings
    approve: Approver  # without it, whatever needs approval is denied
    profile: str
    patches: Sequence[str | Path]
    plugins: Sequence[Plugin | Row]  # a row replaces the profile's row of that id
    home: str | Path  # in place of $DSH_HOME


class AsyncDsh:
    """Use it with `async with`. Its sessions may run at the same time."""

    def __init__(self, **options: Unpack[Options]) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option {name!r}.{nearest(name, Options.__annotations__)}")
        self._options = options
        self._listeners: dict[str, Listener] = {}
        self._host: Host | None = None

    @property
    def ctx(self) -> Context:
        """The root context: `ctx.require(Service)`, `ctx.on(event)`."""
        if self._host is None:
            raise ConfigError("dsh is not running. Use it in a `with` block, or `async with`.")
        return self._host.tree.ctx

    async def __aenter__(self) -> Self:
        options = self._options
        rows = [
            Row(it.name, it) if isinstance(it, Plugin) else it for it in options.get("plugins", ())
        ]
        self._host = Host(
            options.get("profile", "base"),
            [Path(it) for it in options.get("patches", ())],
            home=Home(Path(options["home"]) if "home" in options else None),
            extra_rows=[*rows, Row("api-tools", self._caller_tools())],
        )
        try:
            self._listen(self.ctx)
            for problem in await self._host.start():
                warnings.warn(problem, RuntimeWarning, stacklevel=2)
            for row in (*rows, Row("api-tools", "")):  # the caller's own code must not be skipped
                if (mount := self._host.tree.mounts.get(row.id)) and mount.state != "active":
                    raise ConfigError(self._host.tree.graph.why(mount))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        host, self._host = self._host, None
        if host:
            await host.tree.close()

    async def session(
        self,
        workspace: str | Path | None = None,
        *,
        resume: str | None = None,
        model: str | None = None,
        permission: Permission | None = None,
    ) -> AsyncConversation:
        """A conversation that remembers its tasks: a new one, or the stored session `resume`."""
        ctx, options = self.ctx, self._options
        agents, models = ctx.require(Agents), ctx.require(Models)
        permission = permission or options.get("permission")
        if permission not in (None, *PERMISSIONS):
            raise ConfigError(f"the permission must be one of: {', '.join(PERMISSIONS)}.")
        if resume:
            agent = await agents.resume(ctx.require(Sessions).find(resume), permission=permission)
        else:
            agent = await agents.create(
                workspace or options.get("workspace"), permission=permission
            )
        try:
            if name := model or options.get("model"):
                agent.session.append(ModelSelected(models.choose(agent.ctx, name, agent.model)))
            models.check(agent.ctx, agent.model)
        except BaseException:
            await agent.close()
            raise
        return AsyncConversation(ctx, agent, self._listeners)

    async def run(
        self, task: Content, output: type[T] = str, on_event: Listener | None = None
    ) -> Result[T]:
        """Do one task in a new session. Raises RunFailed."""
        async with await self.session() as conversation:
            return await conversation.run(task, output, on_event)

    async def stream(
        self, task: Content, output: type[T] = str
    ) -> AsyncGenerator[Event | Result[T]]:
        """The events of one task in a new session, then its Result."""
        async with await self.session() as chat, aclosing(chat.stream(task, output)) as events:
            async for event in events:
                yield event

    def _caller_tools(self) -> Plugin:
        def api_tools(ctx: Context, tools: Tools) -> None:
            """The functions of the program that embeds dsh."""
            for given in self._options.get("tools", ()):
                function, name, traits = given if isinstance(given, ToolFunction) else tool(given)
                tools.register(ctx, name=name, **traits)(function)

        return Plugin(api_tools, guard=False)

    def _listen(self, ctx: Context) -> None:
        @ctx.on(session_event)
        def pass_record(session: Session, event: Logged[Record]) -> None:
            if listener := self._listeners.get(session.id):
                listener(event.data)

        @ctx.on(agent_delta)
        def pass_delta(agent: Agent, delta: Delta) -> None:
            if listener := self._listeners.get(agent.id):
                listener(delta)

        @ctx.on(plugin_failed)
        def warn(failure: Failure) -> None:
            warnings.warn(f"plugin {failure}", RuntimeWarning, stacklevel=1)

        if approve := self._options.get("approve"):

            @ctx.on(approval_request)
            async def ask(request: ApprovalRequest) -> Decision:
                answer = await asyncio.to_thread(approve, request)  # it may wait for a person
                allowed = await answer if inspect.isawaitable(answer) else answer
                return Decision(ONCE if allowed is True else DENY)
