"""Services are keyed by a stable name, so that a reloaded class is still the same service."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from ._context import Context

T = TypeVar("T")
C = TypeVar("C", bound=type)


def service(name: str) -> Callable[[C], C]:
    """Mark a class or Protocol as the service `name`. Its subclasses are that service too.

    >>> @service("clock")
    ... class Clock: ...
    >>> service_name(Clock)
    'clock'
    """

    def mark(cls: C) -> C:
        setattr(cls, "__dsh_service__", name)  # noqa: B010
        return cls

    return mark


def service_name(annotation: object) -> str | None:
    return getattr(annotation, "__dsh_service__", None)


class Live(Generic[T]):
    """A dependency that is looked up at each use, so its holder outlives a change of provider.

    The plugin starts without waiting for it, and a reload that would take it away rolls back.
    """

    def __init__(self, ctx: "Context", cls: type[T]) -> None:
        self._ctx = ctx
        self._cls = cls

    def get(self, ctx: "Context | None" = None) -> T:
        """The provider that `ctx` (by default, the holder) sees now."""
        return (ctx or self._ctx).require(self._cls)
