"""What each backend offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from dsh.sandbox import Policy

T = TypeVar("T")


class Backend(ABC):
    name: str

    @abstractmethod
    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        """Raises OSError if the backend is not available."""

    def cannot(self, policy: Policy) -> str | None:
        """What of this policy is beyond it."""
        return None

    def close(self) -> None:
        return None
