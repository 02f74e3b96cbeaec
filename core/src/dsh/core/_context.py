"""A context owns effects. Whatever is registered through it is undone when it closes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, ParamSpec, Protocol, TypeVar

from . import _dispatch
from ._errors import DshError
from ._events import Event, Hook, Mode, find_event
from ._scope import Scope
from ._services import service_name

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


class Owner(Protocol):
    """The mounted plugin that a context belongs to."""

    id: str
    position: float
    guard: bool
    kept: dict[str, Any]

    def fail(self, ctx: "Context", error: BaseException) -> None: ...
    def find(self, service: str, scope: Scope) -> object | None: ...
    def missing(self, service: str, scope: Scope) -> str: ...


class Context:
    def __init__(self, owner: Owner, scope: Scope, top: "Context | None" = None) -> None:
        self.scope = scope
        self.closed = False
        self._owner = owner
        self._top = top or self
        self._first: Callable[[], Awaitable[None]] | None = None
        self._effects: dict[object, tuple[str, Callable[[], object]]] = {}
        self._closer: tuple[object, asyncio.Event] | None = None  # its task, and that it has left

    @property
    def name(self) -> str:
        """The id of the row."""
        return self._owner.id

    @property
    def position(self) -> float:
        return self._owner.position

    @property
    def effects(self) -> list[str]:
        return [label for label, _ in self._effects.values()]

    # Services

    def get(self, service: type[T]) -> T | None:
        """The provider that this scope sees now. Ask again at each use: a reload may change it."""
        found: Any = self._owner.find(service_name(service) or "", self.scope)
        return found

    def require(self, service: type[T]) -> T:
        if (found := self.get(service)) is None:
            raise DshError(self._owner.missing(service_name(service) or "", self.scope))
        return found

    # Effects

    def defer(self, cleanup: Callable[[], object], label: str = "clean-up") -> Callable[[], object]:
        """Call `cleanup`, sync or async, on closing. The returned function calls that off."""
        if self.closed:
            raise DshError(f"plugin {self.name} has stopped, so it cannot register a {label}.")
        key = object()
        self._effects[key] = (label, cleanup)
        return lambda: self._effects.pop(key, None)

    def registration(self, label: str, remove: Callable[[], object]) -> Callable[[], None]:
        """Call `remove` once: on closing, or earlier through the returned function."""
        forget = self.defer(remove, label)

        def undo() -> None:
            if forget():
                remove()

        return undo

    def enter(self, manager: AbstractContextManager[T]) -> T:
        value = manager.__enter__()
        self.defer(lambda: manager.__exit__(None, None, None), "context manager")
        return value

    async def enter_async(self, manager: AbstractAsyncContextManager[T]) -> T:
        value = await manager.__aenter__()
        self.defer(lambda: manager.__aexit__(None, None, None), "context manager")
        return value

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T | None]":
        """Run `work` in the background until closing. If it raises, the plugin fails."""

        async def contained() -> T | None:
            try:
                return await work
            except (Exception, SystemExit) as error:
                self.fail(error)
                return None

        async def stop() -> None:
            if task is not asyncio.current_task():
                task.cancel()
                await asyncio.wait([task])

        try:
            forget = self.defer(stop, f"task {work.__name__}")
        except DshError:
            work.close()
            raise
        task = asyncio.create_task(contained(), name=f"{self.name}: {work.__name__}")
        task.add_done_callback(lambda _: (forget(), work.close()))
        return task

    def keep(self, key: str, create: Callable[[], T]) -> T:
        """State that is handed to this row's next version, and back again on a rollback."""
        if key not in self._owner.kept:
            self._owner.kept[key] = create()
        return self._owner.kept[key]

    def child(
        self,
        name: str,
        scope: Scope | None = None,
        first: Callable[[], Awaitable[None]] | None = None,
    ) -> "Context":
        """A context that may close before this one, in `scope` or else a new scope of its own.

        `first` is awaited when it closes, before any of its effects is undone.
        """
        child = Context(self._owner, scope or Scope(name, self.scope), self._top)
        child._first = first
        child.defer(self.defer(child.close, f"scope {name}"), "link")
        return child

    def within(self, other: "Context") -> "Context":
        """A context in the scope of `other` that closes when either does."""
        child = self.child(other.scope.name, other.scope)
        child.defer(other.defer(child.close, f"part of {self.name}"), "link")
        return child

    def fail(self, error: BaseException) -> None:
        """Report `error` and stop the plugin."""
        self._owner.fail(self._top, error)

    async def close(self, *, take_over: bool = False) -> None:
        """Undo the effects, last first, one at a time. One that raises does not stop the rest.

        A second caller waits for the first, unless it is to `take_over` from one that is stuck.
        """
        if self._first:
            await self._first()
        task = asyncio.current_task()
        while self._closer and not take_over:
            if self._closer[0] is task or (task and task.cancelling()):
                return  # the first caller may be waiting for this very task
            await self._closer[1].wait()
        if self._closer:
            self._closer[1].set()
        mine = self._closer = (task, asyncio.Event())
        try:
            while self._effects and self._closer is mine:
                await self._undo_last()
            self.closed = not self._effects
        finally:
            if self._closer is mine:
                self._closer = None
            mine[1].set()

    async def _undo_last(self) -> None:
        _, (_, cleanup) = self._effects.popitem()
        try:
            if inspect.isawaitable(result := cleanup()):
                await result
        except asyncio.CancelledError:
            # Unless we are being cancelled, it came from a task that the clean-up stopped.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        except (Exception, SystemExit) as error:
            self.fail(error)

    # Events

    def on(self, event: "Event[..., Any] | str", *, priority: int = 0) -> Callable[[F], F]:
        """Listen to `event` in this scope. Higher priorities run first, then earlier rows."""
        spec = find_event(event) if isinstance(event, str) else event

        def listen(function: F) -> F:
            if spec.name not in self.scope.tables:
                self.scope.tables[spec.name] = Hook()
            self._owner.guard |= spec.policy
            self.defer(lambda: None)()  # refuses a closed context before anything is stored
            remove = self.scope.tables[spec.name].add(spec, function, self, priority)
            self.defer(lambda: (remove(), self.scope.changed()), f"listener {spec.name}")
            self.scope.changed()
            return function

        return listen

    def emit(self, event: Event[P, None], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Tell each listener, now."""
        _dispatch.emit(event.listeners(self.scope), _bind(event, "emit", args, kwargs))

    def parallel(
        self, event: Event[P, Awaitable[None]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, None]:
        """Tell all listeners at once, and wait for them."""
        arguments = _bind(event, "parallel", args, kwargs)
        return _dispatch.parallel(event.listeners(self.scope), arguments)

    def serial(
        self, event: Event[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T | None]:
        """Ask each listener in turn. The first answer that is not None is the result."""
        return _dispatch.serial(event.listeners(self.scope), _bind(event, "serial", args, kwargs))

    def waterfall(
        self, event: Event[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]:
        """Pass a value through the listeners, as middleware, to the `next` given here."""
        arguments = _bind(event, "waterfall", args, kwargs)
        return _dispatch.waterfall(event, event.listeners(self.scope), arguments)


def _bind(
    event: Event[..., Any], mode: Mode, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    arguments = dict(zip(event.parameters, args, strict=False), **kwargs)
    if event.mode != mode or len(arguments) != len(event.parameters):
        signature = ", ".join(event.parameters)
        raise DshError(f"call {event.name!r} as ctx.{event.mode}(event, {signature}).")
    return arguments
