"""Invariants that are checked at run time, so that a plugin's mistake stops where it is made."""

from collections.abc import Callable
from typing import Any, TypeVar

from dsh.core import Context, DshError, Registry, plugin, service

T = TypeVar("T")
Check = Callable[[T], str | None]


class BrokenInvariant(DshError):
    pass


@service("invariants")
class Invariants:
    def __init__(self) -> None:
        self._checks = Registry[tuple[type, Check[Any]]]("invariant")

    def register(self, ctx: Context, name: str, subject: type[T]) -> Callable[[Check[T]], Check[T]]:
        """Decorate a function that returns what is wrong with a `subject`, or None."""

        def add(check: Check[T]) -> Check[T]:
            self._checks.add(ctx, name, (subject, check))
            return check

        return add

    def check(self, ctx: Context, value: object) -> None:
        """Run the checks for that type of value."""
        for name, (subject, check) in self._checks.view(ctx).items():
            if isinstance(value, subject) and (problem := check(value)):
                raise BrokenInvariant(f'the invariant "{name}" is broken: {problem}')


@plugin
def invariants() -> Invariants:
    """The registry of run-time invariants."""
    return Invariants()
