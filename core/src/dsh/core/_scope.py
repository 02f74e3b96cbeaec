"""Scopes nest. What is registered in one is seen from it and from the scopes inside it."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class Scope:
    def __init__(self, name: str, parent: "Scope | None" = None) -> None:
        self.name = name
        self.parent = parent
        self.root: Scope = parent.root if parent else self
        self.tables: dict[Hashable, Any] = {}  # what was registered here, by who keeps it
        self._epoch = 0  # counts the changes of all scopes; only the root's is used
        self._changed_at = 0
        self._memo: dict[Hashable, Any] = {}
        self._memo_epoch = 0

    def __repr__(self) -> str:
        return f"<Scope {self.name}>"

    def chain(self) -> Iterator["Scope"]:
        """This scope, then each one around it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def move_into(self, parent: "Scope") -> None:
        self.parent = parent
        self.changed()

    def changed(self) -> None:
        """Forget every view, here and in the scopes inside."""
        self.root._epoch += 1
        self._changed_at = self.root._epoch

    def view(self, key: Hashable, build: Callable[["Scope"], T]) -> T:
        """`build(self)`, remembered until something is registered or removed."""
        if self._memo_epoch != self.root._epoch:
            if any(scope._changed_at > self._memo_epoch for scope in self.chain()):
                self._memo = {}
            self._memo_epoch = self.root._epoch
        if key not in self._memo:
            self._memo[key] = build(self)
        return self._memo[key]
