"""Events are pluggy hookspecs. pluggy checks and stores the listeners; dispatch is ours."""

import inspect
from collections.abc import Awaitable, Callable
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


class Hook:
    """The listeners of one event in one scope."""

    def __init__(self, event: "Event[..., Any]") -> None:
        self._define(event)

    def _define(self, event: "Event[..., Any]") -> None:
        self._event = event
        self._manager = pluggy.PluginManager("dsh")
        specs = ModuleType(event.name)
        specs.__dict__["hook"] = _hookspec(event.spec)
        self._manager.add_hookspecs(specs)

    def add(
        self, event: "Event[..., Any]", function: Callable[..., Any], ctx: "Context", priority: int
    ) -> Callable[[], object]:
        label = f"listener {function.__name__} of {event.name!r}"
        if inspect.iscoroutinefunction(function) == (event.mode == "emit"):
            form = "`def` (ctx.spawn starts async work)" if event.mode == "emit" else "`async def`"
            raise DshError(f"{label} must be written with {form}.")
        if event is not self._event:  # its module was reloaded, and pluggy cannot redefine a spec
            others = self._manager.list_name_plugin()
            self._define(event)
            for name, other in others:
                self._manager.register(other, name)
        implementation = _Implementation(function, ctx, priority)
        name = str(id(implementation))
        try:
            self._manager.register(implementation, name)
        except pluggy.PluginValidationError:
            offered = ", ".join(event.parameters)
            raise DshError(f"{label} may take only these parameters: {offered}.") from None
        return lambda: self._manager.unregister(name=name)

    def listeners(self) -> list[Listener]:
        found: list[Listener] = []
        for impl in self._manager.hook.hook.get_hookimpls():
            it: Any = impl.plugin
            # pluggy would leave a parameter that has a default at that default.
            named = takewhile(self._event.parameters.__contains__, impl.kwargnames)
            found.append(Listener(it.function, (*impl.argnames, *named), it.ctx, it.priority))
        return found
