"""Named things that plugins add: owned by a context, scoped, and ordered by row."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ._context import Context
from ._errors import DshError
from ._scope import Scope

T = TypeVar("T")


class Registry(Generic[T]):
    """An inner scope's entry hides an outer one of the same name. A reload never reorders."""

    def __init__(self, noun: str) -> None:
        self._noun = noun

    def add(self, ctx: Context, name: str, value: T) -> Callable[[], None]:
        """Keep `value` until `ctx` closes or the returned function is called."""
        entries = self._entries(ctx.scope)
        if name in entries:
            raise DshError(
                f"the {self._noun} {name!r} is already registered by {entries[name][0].name}. "
                "Use another name, or disable that row."
            )

        def remove() -> None:
            del entries[name]
            if not entries:
                del ctx.scope.tables[self]
            ctx.scope.changed()

        undo = ctx.registration(f"{self._noun} {name}", remove)
        entries[name] = (ctx, value)
        ctx.scope.tables[self] = entries
        ctx.scope.changed()
        return undo

    def view(self, ctx: Context) -> Mapping[str, T]:
        """What `ctx` sees."""
        return ctx.scope.view(self, self._collect)

    def owner(self, ctx: Context, name: str) -> Context | None:
        """Who registered the entry that `ctx` sees under `name`."""
        tables = (self._entries(scope) for scope in ctx.scope.chain())
        return next((table[name][0] for table in tables if name in table), None)

    def _entries(self, scope: Scope) -> dict[str, tuple[Context, T]]:
        return scope.tables.get(self, {})

    def _collect(self, scope: Scope) -> Mapping[str, T]:
        outer: Mapping[str, T] = scope.parent.view(self, self._collect) if scope.parent else {}
        ordered = sorted(self._entries(scope).items(), key=lambda item: item[1][0].position)
        return {**outer, **{name: value for name, (_, value) in ordered}}
