"""Input that has been accepted and not yet shown to the model. It is a projection of the log."""

from typing import Literal

from dsh.history import UserSaid
from dsh.llm import UserMessage
from dsh.session import Event, Record

Target = Literal["next-step", "next-turn"]


class Queued(Record, frozen=True):
    TYPE = "inbox/queued"
    message: UserMessage
    target: Target
    wake: bool


class Dropped(Record, frozen=True):
    TYPE = "inbox/dropped"
    ids: tuple[str, ...]


class Inbox:
    READS = (Queued, Dropped, UserSaid)

    def __init__(self) -> None:
        self.pending: dict[str, Queued] = {}

    def apply(self, event: Event[Queued | Dropped | UserSaid]) -> None:
        match record := event.data:
            case Queued():
                self.pending[record.message.id] = record
            case UserSaid():
                self.pending.pop(record.message.id, None)
            case Dropped():
                for message_id in record.ids:
                    self.pending.pop(message_id, None)

    def wakes(self, target: Target | None = None) -> bool:
        return any(it.wake and target in (None, it.target) for it in self.pending.values())

    def batch(self, new_turn: bool) -> list[UserMessage]:
        """All input for the next step and, for a new turn, the first that waits for one."""
        items = self.pending.values()
        opener = next((it for it in items if it.target == "next-turn"), None) if new_turn else None
        return [it.message for it in items if it.target == "next-step" or it is opener]
