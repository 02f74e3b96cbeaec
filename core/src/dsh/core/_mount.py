"""One mounted plugin: its state, and how it starts and stops."""

import asyncio
import contextvars
import inspect
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from ._context import Context
from ._errors import DshError, describe, locate
from ._plugin import Plugin
from ._rows import Row
from ._scope import Scope
from ._watchdog import TimeLimit, watchdog

if TYPE_CHECKING:
    from ._tree import Tree

State = Literal["pending", "loading", "active", "unloading", "failed", "disposed"]


class Failure(NamedTuple):
    """What went wrong with a row. It holds no traceback, which would keep old code alive."""

    row: str
    message: str
    place: str | None = None

    @classmethod
    def of(cls, row: str, error: BaseException, place: str | None = None) -> Self:
        return cls(row, describe(error), locate(error) or place)

    def __str__(self) -> str:
        return ": ".join(part for part in (self.row, self.place, self.message) if part)


class Spec(NamedTuple):
    """A row made ready: its code loaded and its config filled, or the reason why not."""

    row: Row
    plugin: Plugin | None
    config: Any = None
    failure: Failure | None = None
    part_of: str | None = None  # the row's own id, if its file has several plugins

    def same_as(self, other: "Spec") -> bool:
        mine, theirs = self.row, other.row
        return self[1:] == other[1:] and (mine.isolated, mine.guard) == (
            theirs.isolated,
            theirs.guard,
        )


class Mount:
    def __init__(self, tree: "Tree", spec: Spec, scope: Scope, position: float) -> None:
        self.id = spec.row.id
        self.spec = spec
        self.scope = scope
        self.position = position
        self.state: State = "pending"
        self.failure: Failure | None = None
        self.guard = False
        self.kept: dict[str, Any] = {}
        self.ctx: Context | None = None
        self.value: object = None
        self.providers: list[Mount] = []
        self.dependents: dict[Mount, None] = {}
        self.started = 0  # rises with each start, so that stopping can go in reverse
        self._tree = tree
        self.task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()

    def __repr__(self) -> str:
        return f"<Mount {self.id} {self.state}>"

    @property
    def provides(self) -> str | None:
        return self.spec.plugin.provides if self.spec.plugin else None

    @property
    def place(self) -> str:
        return self.spec.plugin.place if self.spec.plugin else str(self.spec.row.origin)

    def find(self, service: str, scope: Scope) -> object | None:
        provider = self._tree.graph.provider(service, scope, self.spec.row.isolated)
        return provider.value if provider else None

    def missing(self, service: str, scope: Scope) -> str:
        provider = self._tree.graph.provider(service, scope, self.spec.row.isolated)
        return self._tree.graph.explain_missing(service, provider)

    def fail(self, ctx: Context, error: BaseException) -> None:
        failure = Failure.of(self.id, error)
        if ctx is not self.ctx or self.state == "unloading" or self.failure:
            self._tree.report(failure)
        else:
            self.failure = failure
            self._tree.retire(self)

    async def start(self, plugin: Plugin, ctx: Context, arguments: dict[str, Any]) -> None:
        """Afterwards the state is active, or failed with every effect undone."""
        self.state, self.ctx, self.failure = "loading", ctx, None
        try:
            if plugin.is_async:
                value = await self._start_task(plugin, ctx, arguments)
            else:
                with watchdog(self._tree.time_limit):
                    value = _start_sync(plugin, ctx, arguments)
            if plugin.provides and value is None:
                raise DshError(f"it promises the service {plugin.provides!r} but gave None.")
        except (Exception, SystemExit, TimeLimit) as error:
            self.failure = Failure.of(self.id, error, plugin.place)
            await self.stop()
        else:
            self.state, self.value = "active", value

    async def stop(self) -> None:
        if ctx := self.ctx:
            self.state, self.value = "unloading", None
            self._stop.set()
            task = self.task or asyncio.create_task(ctx.close())
            # A clean-up that hangs is cut short, and those after it still run.
            while not await self._finish(task):
                self._tree.report(Failure(self.id, "a clean-up did not end, and was cancelled."))
                task.cancel()
                task = asyncio.create_task(ctx.close(take_over=True))
            await ctx.close()
        self.ctx = self.task = None
        self.state = "failed" if self.failure else "pending"

    async def _finish(self, task: "asyncio.Task[None]") -> bool:
        with watchdog(self._tree.time_limit, task):
            await asyncio.wait([task], timeout=self._tree.time_limit)
        return task.done() and (task.cancelled() or task.exception() is None)

    async def _start_task(self, plugin: Plugin, ctx: Context, arguments: dict[str, Any]) -> object:
        """An async plugin lives in a task of its own: task groups must exit where they entered."""
        limit = self._tree.time_limit
        ready: asyncio.Future[tuple[object, BaseException | None]] = asyncio.Future()
        stop = self._stop = asyncio.Event()

        async def live() -> None:
            try:
                ready.set_result((await _start_async(plugin, ctx, arguments), None))
                await stop.wait()
            except BaseException as error:
                if not ready.done():
                    ready.set_result((None, error))
                elif not isinstance(error, asyncio.CancelledError):
                    raise
            finally:
                await ctx.close()

        task = self.task = asyncio.create_task(live(), name=self.id, context=contextvars.Context())
        with watchdog(limit, task):
            await asyncio.wait([ready], timeout=limit)
            if not ready.done():
                task.cancel()  # its traceback then shows the line that it waits on
                await asyncio.wait([ready], timeout=0.5)
        if not ready.done():
            self.task = None
        value, error = ready.result() if ready.done() else (None, asyncio.CancelledError())
        if isinstance(error, asyncio.CancelledError):
            raise TimeLimit(f"still starting after {limit:g} s").with_traceback(error.__traceback__)
        if error:
            raise error
        return value


def _start_sync(plugin: Plugin, ctx: Context, arguments: dict[str, Any]) -> object:
    function: Any = plugin.function
    if inspect.isgeneratorfunction(plugin.function):
        return ctx.enter(contextmanager(function)(**arguments))
    return function(**arguments)


async def _start_async(plugin: Plugin, ctx: Context, arguments: dict[str, Any]) -> object:
    function: Any = plugin.function
    if inspect.isasyncgenfunction(plugin.function):
        return await ctx.enter_async(asynccontextmanager(function)(**arguments))
    return await function(**arguments)
