"""A session's schedules, as its log has them."""

from dsh.llm import Value
from dsh.session import Event, Record


class Schedule(Value, frozen=True):
    prompt: str
    due: float  # seconds since 1970
    every: float | None = None


class ScheduleChanged(Record, frozen=True):
    TYPE = "schedule/change"
    id: str
    schedule: Schedule | None  # None once it is deleted, or has fired for the last time


class Timetable:
    READS = (ScheduleChanged,)

    def __init__(self) -> None:
        self.schedules: dict[str, Schedule] = {}
        self.ids: set[str] = set()  # all that were ever used

    @property
    def awaited(self) -> bool:
        """Whether one will fire just once. One that repeats is never a reason to wait."""
        return any(it.every is None for it in self.schedules.values())

    def apply(self, event: Event[ScheduleChanged]) -> None:
        self.ids.add(event.data.id)
        if event.data.schedule:
            self.schedules[event.data.id] = event.data.schedule
        else:
            self.schedules.pop(event.data.id, None)
