"""Where a conversation stands. A loop keeps no state, so any loop can go on from this."""

from dsh.llm import Usage
from dsh.session import Event, Record

from ._records import (
    AssistantSaid,
    CompactionEnded,
    Reason,
    SideUsage,
    StepEnd,
    StepStart,
    ToolCalled,
    TurnEnd,
    TurnStart,
)


class Progress:
    READS = (
        *(TurnStart, TurnEnd, StepStart, StepEnd),
        *(AssistantSaid, ToolCalled, SideUsage, CompactionEnded),
    )

    def __init__(self) -> None:
        self.turn = 0
        self.step = 0
        self.in_turn = False
        self.in_step = False
        self.reason: Reason | None = None  # why the last turn ended
        self.reply: AssistantSaid | None = None  # the last of this turn
        self.answer = ""  # its text, with that of the cut-off replies that it continues
        self.started_calls: set[str] = set()  # in this step
        self.steps = 0
        self.usage = Usage()
        self.cost: float | None = None  # None while no reply had a price
        self.context_tokens = 0  # as reported with the last reply, or as a compaction left it

    def apply(self, event: Event[Record]) -> None:
        match record := event.data:
            case StepStart():
                self.step, self.in_step, self.started_calls = record.step, True, set()
                self.steps += 1
            case StepEnd():
                self.in_step = False
            case ToolCalled():
                self.started_calls.add(record.call_id)
            case AssistantSaid():
                cut = self.reply and self.reply.finish == "length" and not self.reply.message.calls
                self.answer = (self.answer if cut else "") + record.message.text
                self.reply = record
                self.context_tokens = record.usage.total_tokens or self.context_tokens
                self._spend(record)
            case SideUsage():
                self._spend(record)
            case CompactionEnded():
                self.context_tokens = record.tokens
            case TurnStart():
                self.turn, self.step, self.in_turn, self.in_step = record.turn, 0, True, False
                self.reason, self.reply, self.answer = None, None, ""
            case TurnEnd():
                self.in_turn, self.in_step, self.reason = False, False, record.reason
            case _:
                pass

    def _spend(self, record: AssistantSaid | SideUsage) -> None:
        self.usage += record.usage
        if record.cost is not None:
            self.cost = (self.cost or 0) + record.cost
