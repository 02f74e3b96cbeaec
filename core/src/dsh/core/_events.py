"""Events are pluggy hookspecs. pluggy checks and stores the listeners; dispatch is ours."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from itertools import takewhile
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, ParamSpec, TypeVar
from weakref import WeakSet

import pluggy

from ._errors import DshError, nearest
from ._scope import Scope

if TYPE_CHECKING:
    from ._context import Context

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")
U = TypeVar("U")

Mode = Literal["emit", "serial", "parallel", "waterfall"]
Next = Callable[[T], Awaitable[U]]
"""The rest of a waterfall. It takes the event's value, changed or not."""

_SHELF = 64  # listeners in one PluginManager, where adding one costs as much as there are
_hookspec = pluggy.HookspecMarker("dsh")
_hookimpl = pluggy.HookimplMarker("dsh")
_defined: "WeakSet[Event[..., Any]]" = WeakSet()


class Event(Generic[P, R]):
    """An extension point. Make one with `@event`."""

    def __init__(self, name: str, mode: Mode, spec: Callable[P, R], policy: bool) -> None:
        self.name = name
        self.mode: Mode = mode
        self.spec = spec
        self.policy = policy
        self.parameters = spec.__code__.co_varnames[: spec.__code__.co_argcount]
        result = str(spec.__annotations__.get("return"))
        self.needs_result = mode == "waterfall" and "None" not in result
        if inspect.iscoroutinefunction(spec) == (mode == "emit"):
            raise DshError(f"event {name!r}: write an emit event with `def`, others `async def`.")
        if mode == "waterfall" and (self.parameters[:1] != ("next",) or len(self.parameters) < 2):
            raise DshError(
                f"event {name!r}: a waterfall takes `next`, then the value it passes on."
            )
        _defined.add(self)

    def listeners(self, scope: Scope) -> "tuple[Listener, ...]":
        """Highest priority first, then in row order."""
        return scope.view(self.name, self._collect)

    def _collect(self, scope: Scope) -> "tuple[Listener, ...]":
        if scope.parent and self.name not in scope.tables:
            return self.listeners(scope.parent)
        hooks: list[Hook] = [s.tables[self.name] for s in scope.chain() if self.name in s.tables]
        found = [listener for hook in hooks for listener in hook.listeners()]
        return tuple(sorted(found, key=lambda it: (-it.priority, it.ctx.position)))


def event(
    name: str, mode: Mode, *, policy: bool = False
) -> Callable[[Callable[P, R]], Event[P, R]]:
    """Declare an event by its signature. A listener takes any of its parameters, by name.

    A plugin that listens to a `policy` event becomes a guard.
    """
    return lambda spec: Event(name, mode, spec, policy)


def known_events() -> "dict[str, Event[..., Any]]":
    """The events of every module imported so far."""
    return {found.name: found for found in sorted(_defined, key=lambda found: found.name)}


def find_event(name: str) -> "Event[..., Any]":
    known = known_events()
    if name not in known:
        raise DshError(f"there is no event {name!r}.{nearest(name, known)}")
    return known[name]


class Listener(NamedTuple):
    function: Callable[..., Any]
    parameters: tuple[str, ...]
    ctx: "Context"
    priority: int

    def __call__(self, arguments: dict[str, Any]) -> Any:
        return self.function(*[arguments[name] for name in self.parameters])


class _Implementation:
    """A plugin in pluggy's sense: one listener. `__dir__` spares pluggy a search."""

    def __init__(self, function: Callable[..., Any], ctx: "Context", priority: int) -> None:
        def hook() -> None: ...

        # pluggy reads argument names through __wrapped__, so bound methods need no marker.
        self.hook = _hookimpl(hook)
        hook.__dict__["__wrapped__"] = self.function = function
        self.ctx = ctx
        self.priority = priority

    def __dir__(self) -> list[str]:
        return ["hook"]


class _Shelf:
    """Some listeners of one definition of an event. pluggy cannot redefine a spec."""

    def __init__(self, event: "Event[..., Any]") -> None:
        self.event = event
        self.size = 0
        self.manager = pluggy.PluginManager("dsh")
        specs = ModuleType(event.name)
        specs.__dict__["hook"] = _hookspec(event.spec)
        self.manager.add_hookspecs(specs)

    def listeners(self) -> Iterator[Listener]:
        for impl in self.manager.hook.hook.get_hookimpls():
            it: Any = impl.plugin
            # pluggy would leave a parameter that has a default at that default.
            named = takewhile(self.event.parameters.__contains__, impl.kwargnames)
            yield Listener(it.function, (*impl.argnames, *named), it.ctx, it.priority)


class Hook:
    """The listeners of one event in one scope."""

    def __init__(self) -> None:
        self._shelves: list[_Shelf] = []

    def add(
        self, event: "Event[..., Any]", function: Callable[..., Any], ctx: "Context", priority: int
    ) -> Callable[[], None]:
        label = f"listener {function.__name__} of {event.name!r}"
        if inspect.iscoroutinefunction(function) == (event.mode == "emit"):
            form = "`def` (ctx.spawn starts async work)" if event.mode == "emit" else "`async def`"
            raise DshError(f"{label} must be written with {form}.")
        last = self._shelves[-1] if self._shelves else None
        shelf = last if last and last.event is event and last.size < _SHELF else _Shelf(event)
        implementation = _Implementation(function, ctx, priority)
        name = str(id(implementation))
        try:
            shelf.manager.register(implementation, name)
        except pluggy.PluginValidationError:
            offered = ", ".join(event.parameters)
            raise DshError(f"{label} may take only these parameters: {offered}.") from None
        shelf.size += 1
        if shelf is not last:
            self._shelves.append(shelf)

        def remove() -> None:
            shelf.manager.unregister(name=name)
            shelf.size -= 1
            if not shelf.size:
                self._shelves.remove(shelf)

        return remove

    def listeners(self) -> list[Listener]:
        return [listener for shelf in self._shelves for listener in shelf.listeners()]
