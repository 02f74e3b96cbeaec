"""Contract for hot reload."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, Protocol

from dsh.core import event, service
from dsh.session import Record

Ending = Literal["committed", "unchanged", "rolled-back", "broken", "declined", "needs-restart"]


class Reloaded(Record, frozen=True):
    """How a reload ended. It is logged in every live session."""

    TYPE = "plugin/reload"
    outcome: Ending
    text: str  # the whole story for a person, with file, line and error
    rows: tuple[str, ...] = ()
    time: float = 0  # seconds since 1970

    @property
    def succeeded(self) -> bool:
        return self.outcome in ("committed", "unchanged")


@event("reload/pending", "emit")
def reload_pending(blockers: Sequence[str], overdue: bool) -> None:
    """A reload waits for a step to end. Once it is `overdue`, offer `Gate.force`."""


@event("reload/done", "emit")
def reload_done(report: Reloaded) -> None:
    """A reload has ended. Screens show it from here, since there may be no session."""


@service("reloader")
class Reloader(Protocol):
    @property
    def history(self) -> Sequence[Reloaded]:
        """The latest reloads of this process, oldest first."""
        ...

    async def reload(self, paths: Collection[Path] | None = None) -> Reloaded:
        """Apply what has changed on disk, or just in `paths`.

        Never await this inside a step: it waits for steps.
        """
        ...
