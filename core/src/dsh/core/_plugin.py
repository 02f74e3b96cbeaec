"""A plugin is a function. Its signature says what it needs and what it provides."""

import inspect
from collections import abc
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints, overload

import attrs

from ._context import Context
from ._errors import DshError
from ._services import Live, service_name

_GENERATORS = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator)


class Need(NamedTuple):
    parameter: str
    service: str
    cls: type
    kind: Literal["required", "optional", "live"]


class Plugin:
    """What `@plugin` makes of a function."""

    def __init__(
        self, function: Callable[..., object], guard: bool, acts: bool = False, opt_in: bool = False
    ) -> None:
        self.function = function
        self.name: str = function.__name__
        self.guard = guard
        self.acts = acts
        self.opt_in = opt_in
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        self.context_parameter: str | None = None
        self.config: type[Any] | None = None
        self.needs: list[Need] = []
        hints = get_type_hints(function)
        code = function.__code__
        for parameter in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            self._read_parameter(parameter, hints.get(parameter))
        self.provided = self._read_result(hints.get("return", NoneType))
        self.provides = service_name(self.provided)

    @property
    def description(self) -> str:
        text = inspect.getdoc(self.function) or self.function.__globals__.get("__doc__") or ""
        return " ".join(text.partition("\n\n")[0].split())

    @property
    def place(self) -> str:
        code = self.function.__code__
        return f"{code.co_filename}:{code.co_firstlineno}"

    def _read_parameter(self, parameter: str, hint: Any) -> None:
        if hint is Context:
            self.context_parameter = parameter
            return
        if parameter == "config" and attrs.has(hint):
            self.config = attrs.resolve_types(hint)
            return
        kind, origin, members = "required", get_origin(hint), set(get_args(hint))
        if origin is Live:
            kind, hint = "live", members.pop()
        elif origin in (Union, UnionType) and len(members - {NoneType}) == 1:
            kind, hint = "optional", (members - {NoneType}).pop()
        if (name := service_name(hint)) is None:
            raise DshError(
                f"parameter {parameter!r} of plugin {self.name} cannot be filled. Annotate it with "
                "Context, a service, `Service | None` or `Live[Service]`, or name it `config` and "
                "annotate it with an attrs class."
            )
        self.needs.append(Need(parameter, name, hint, kind))

    def _read_result(self, hint: Any) -> type | None:
        if get_origin(hint) in _GENERATORS:
            hint = get_args(hint)[0]
        if hint in (None, NoneType):
            return None
        if service_name(hint) is None:
            raise DshError(
                f"plugin {self.name} returns {hint!r}, which is not a service. "
                'Mark that class with @service("name"), or return None.'
            )
        return hint


_Decorator = Callable[[Callable[..., object]], Plugin]


@overload
def plugin(function: Callable[..., object], /) -> Plugin: ...
@overload
def plugin(
    *, guard: bool = False, acts: bool = False, opt_in: bool = False
) -> Callable[[Callable[..., object]], Plugin]: ...
def plugin(
    function: Callable[..., object] | None = None,
    /,
    *,
    guard: bool = False,
    acts: bool = False,
    opt_in: bool = False,
) -> Plugin | _Decorator:
    """Make a plugin of a function: sync or async, returning its service or yielding it.

    While a `guard` is configured but not active, what it guards refuses to run. One that `acts`
    reaches outside the process unasked, as by starting a server, so an inert host does not run it.
    One that is `opt_in` is not enabled by being installed, as when a command mounts it.
    """
    if function is None:
        return lambda function: Plugin(function, guard, acts, opt_in)
    return Plugin(function, guard, acts, opt_in)
