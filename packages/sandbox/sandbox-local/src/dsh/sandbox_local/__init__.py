"""Confines commands with the best backend that proves itself on this machine."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeVar

import attrs

from dsh.core import plugin
from dsh.sandbox import Policy, Sandbox

if TYPE_CHECKING:
    from ._backends import Backends

T = TypeVar("T")


@attrs.frozen
class Config:
    backend: Literal["auto", "landlock", "bubblewrap", "seatbelt", "none"] = "auto"


class LocalSandbox:
    def __init__(self, wanted: str) -> None:
        self._wanted = wanted

    @cached_property
    def _backends(self) -> "Backends":
        from ._backends import Backends

        return Backends(self._wanted)

    def backend(self, policy: Policy) -> str | None:
        chosen, _ = self._backends.choose(policy)
        return chosen.name if chosen else None

    def gap(self, policy: Policy) -> str | None:
        chosen, why = self._backends.choose(policy)
        return None if chosen else why

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        chosen, why = self._backends.choose(policy)
        if chosen is None:
            raise OSError(why)
        return chosen.start(policy, argv, spawn)

    def close(self) -> None:
        if "_backends" in self.__dict__:
            self._backends.close()


@plugin(guard=True)
def sandbox(config: Config) -> Iterator[Sandbox]:
    """Confines commands with Landlock, bubblewrap or Seatbelt."""
    local = LocalSandbox(config.backend)
    yield local
    local.close()
