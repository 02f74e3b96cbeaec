"""What happened in a session, and when: `session.project(Trajectory)`.

Times are milliseconds since 1970. The values encode as JSON with msgspec. Only the last turn and
the last step still change, but for `Turn.rewound`.
"""

import msgspec

from dsh.core import ConfigError
from dsh.history import (
    AssistantChunk,
    AssistantSaid,
    HistoryEdited,
    Reason,
    RequestFailed,
    RequestHeader,
    RequestSent,
    Rewound,
    SideUsage,
    StepEnd,
    StepStart,
    ToolCalled,
    ToolKind,
    ToolReturned,
    ToolStartedEarly,
    TurnEnd,
    TurnStart,
    UserSaid,
)
from dsh.llm import AssistantMessage, Finish, Json, ToolMessage, Usage, UserMessage
from dsh.session import Event, Record


class CallTrace(msgspec.Struct, rename="camel"):
    id: str
    name: str
    arguments: str
    title: str = ""
    kind: ToolKind = "other"
    started: float | None = None  # None if it never did
    ended: float | None = None
    result: ToolMessage | None = None
    meta: Json | None = None


class Attempt(msgspec.Struct, rename="camel"):
    started: float
    size: int  # bytes on the wire
    first_text: float | None = None  # when its first run of text was logged
    ended: float | None = None
    error: str | None = None


class Step(msgspec.Struct, rename="camel"):
    number: int
    turn: int
    seq: int  # of its first event
    started: float
    ended: float | None = None
    end_seq: int | None = None  # of its last event
    header: int | None = None  # its model, prompt and tools: an index into `Trajectory.headers`
    inputs: list[UserMessage] = []
    attempts: list[Attempt] = []
    reply: AssistantMessage | None = None
    finish: Finish | None = None
    usage: Usage = Usage()
    cost: float | None = None
    calls: list[CallTrace] = []
    # Why its request does not extend the one before: model, prompt, tools, or an edit's reason.
    breaks: list[str] = []


class Turn(msgspec.Struct, rename="camel"):
    number: int
    seq: int
    started: float
    ended: float | None = None
    reason: Reason | None = None
    prompt: str = ""  # the first input from the user
    steps: list[int] = []  # their numbers
    rewound: bool = False  # it is no longer part of the conversation


class Trajectory:
    READS = (
        *(TurnStart, TurnEnd, StepStart, StepEnd, UserSaid, AssistantChunk, AssistantSaid),
        *(RequestHeader, RequestSent, RequestFailed, SideUsage, HistoryEdited, Rewound),
        *(ToolStartedEarly, ToolCalled, ToolReturned),
    )

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.steps: list[Step] = []
        self.headers: list[RequestHeader] = []
        self.usage = Usage()  # with side requests, such as summaries
        self.cost: float | None = None
        self._breaks: list[str] = []  # since the last request
        self._asked = False
        self._early: dict[str, float] = {}
        self._calls: dict[str, CallTrace] = {}

    @property
    def cache_hit_share(self) -> float | None:
        """The part of all input tokens that came from the provider's cache."""
        total = self.usage.prompt_tokens
        return self.usage.cache_read_tokens / total if total else None

    def step(self, number: int) -> Step:
        if not 1 <= number <= len(self.steps):
            known = f"Give 1 to {len(self.steps)}." if self.steps else "The session has no steps."
            raise ConfigError(f"there is no step {number}. {known}")
        return self.steps[number - 1]

    def apply(self, event: Event[Record]) -> None:
        match record := event.data:
            case TurnStart():
                self.turns.append(Turn(record.turn, event.seq, event.time))
            case TurnEnd() if self.turns:
                self.turns[-1].ended, self.turns[-1].reason = event.time, record.reason
            case StepStart():
                self._begin_step(record.turn, event)
            case RequestHeader():
                self.headers.append(record)
                self._breaks += record.changed
            case HistoryEdited():
                self._breaks.append(record.reason)
            case Rewound():
                for turn in self.turns:
                    turn.rewound = turn.number in record.dropped
            case SideUsage():
                self._spend(record)
            case _ if self.steps:
                self._within(self.steps[-1], event)
            case _:
                pass

    def _begin_step(self, turn: int, event: Event[Record]) -> None:
        if not self.turns or self.turns[-1].number != turn:  # its `turn/start` is damaged
            self.turns.append(Turn(turn, event.seq, event.time))
        self.steps.append(Step(len(self.steps) + 1, turn, event.seq, event.time))
        self.turns[-1].steps.append(len(self.steps))
        self._early, self._calls = {}, {}

    def _within(self, step: Step, event: Event[Record]) -> None:
        attempt = step.attempts[-1] if step.attempts else Attempt(event.time, 0)
        match record := event.data:
            case UserSaid(message):
                step.inputs.append(message)
                if message.source == "user" and not self.turns[-1].prompt:
                    self.turns[-1].prompt = message.text
            case RequestSent():
                step.attempts.append(Attempt(event.time, record.size))
                self._ask(step)
            case AssistantChunk():
                attempt.first_text = attempt.first_text or event.time
            case RequestFailed():
                attempt.ended, attempt.error = event.time, record.message
            case AssistantSaid():
                attempt.ended = event.time
                self._reply(step, record)
            case ToolStartedEarly():
                self._early[record.call_id] = event.time
            case ToolCalled() if call := self._calls.get(record.call_id):
                call.title, call.kind = record.title, record.kind
                call.started = self._early.get(call.id, event.time)
            case ToolReturned() if call := self._calls.get(record.message.call_id):
                call.ended, call.result, call.meta = event.time, record.message, record.meta
            case StepEnd():
                step.ended, step.end_seq = event.time, event.seq
            case _:
                pass

    def _ask(self, step: Step) -> None:
        step.header = len(self.headers) - 1 if self.headers else None
        if self._asked and self._breaks:
            step.breaks = list(dict.fromkeys(step.breaks + self._breaks))
        self._asked, self._breaks = True, []

    def _reply(self, step: Step, said: AssistantSaid) -> None:
        self._ask(step)  # a plugin may have answered in the model's place
        step.reply, step.finish = said.message, said.finish
        step.usage += said.usage
        if said.cost is not None:
            step.cost = (step.cost or 0) + said.cost
        self._calls = {it.id: CallTrace(it.id, it.name, it.arguments) for it in said.message.calls}
        step.calls += self._calls.values()
        self._spend(said)

    def _spend(self, record: AssistantSaid | SideUsage) -> None:
        self.usage += record.usage
        if record.cost is not None:
            self.cost = (self.cost or 0) + record.cost
