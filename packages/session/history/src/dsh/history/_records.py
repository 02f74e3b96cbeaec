"""What a conversation writes to its log."""

from typing import Literal

from msgspec.structs import replace

from dsh.llm import (
    AssistantMessage,
    Finish,
    Json,
    Message,
    ModelChoice,
    ToolMessage,
    ToolSchema,
    Usage,
    UserMessage,
    Value,
)
from dsh.session import Record

Ending = Literal["completed", "aborted", "blocked", "error", "max-tokens", "interrupted"]


class Reason(Value, frozen=True):
    """Why a turn ended. `aborted` is a cancel; `interrupted` is a crash, found on reopening."""

    kind: Ending
    message: str = ""


class TurnStart(Record, frozen=True):
    TYPE = "turn/start"
    turn: int


class TurnEnd(Record, frozen=True):
    TYPE = "turn/end"
    turn: int
    reason: Reason


class StepStart(Record, frozen=True):
    TYPE = "step/start"
    turn: int
    step: int  # from 1 in each turn


class StepEnd(Record, frozen=True):
    TYPE = "step/end"
    turn: int
    step: int


class UserSaid(Record, frozen=True):
    TYPE = "user/message"
    message: UserMessage


class AssistantChunk(Record, frozen=True):
    """A run of streamed text. It belongs to the `request/sent` before it."""

    TYPE = "assistant/chunk"
    kind: Literal["text", "reasoning"]
    text: str


class AssistantSaid(Record, frozen=True):
    TYPE = "assistant/message"
    message: AssistantMessage
    usage: Usage = Usage()
    finish: Finish = "stop"
    cost: float | None = None


ToolKind = Literal["read", "search", "edit", "execute", "fetch", "other"]


class ToolCalled(Record, frozen=True):
    """The call is entering the pipeline. `title` and `kind` are for screens."""

    TYPE = "tool/call"
    call_id: str
    name: str
    arguments: str
    title: str = ""
    kind: ToolKind = "other"


class ToolStartedEarly(Record, frozen=True):
    """A read-only call began during the stream. Its `tool/call` follows if the reply holds it."""

    TYPE = "tool/early"
    call_id: str
    name: str
    arguments: str


class ToolReturned(Record, frozen=True):
    TYPE = "tool/result"
    message: ToolMessage
    meta: Json | None = None  # for screens and plugins, not the model; `diff` is a unified diff


class Entry(Value, frozen=True):
    seq: int
    message: Message


class Splice(Value, frozen=True):
    """Replaces the messages whose seq is from `first` to `last`, by entries in that range."""

    first: int
    last: int
    entries: tuple[Entry, ...] = ()


class HistoryEdited(Record, frozen=True):
    """Changes what the model sees from now on. The earlier events stay."""

    TYPE = "history/edit"
    reason: str  # such as "compaction", "pruning" or "rewind"
    splices: tuple[Splice, ...]


class CompactionStarted(Record, frozen=True):
    TYPE = "compaction/start"
    trigger: str  # "pressure", "overflow" or "command"
    tokens: int


class CompactionEnded(Record, frozen=True):
    """Follows the `history/edit`, if the compaction made one."""

    TYPE = "compaction/end"
    tokens: int
    messages: int


class Rewound(Record, frozen=True):
    """The session goes back to how it was before the event `seq`. The next events do the work."""

    TYPE = "session/rewind"
    seq: int
    conversation: bool = False
    files: bool = False
    dropped: tuple[int, ...] = ()  # all the turns that are out of the conversation from here on


class DecidedOutside(Record, frozen=True):
    """Whether the turn ends here turns on what the log does not hold, such as a clock or a command.

    A replay then takes that from the log.
    """

    TYPE = "turn/outside"
    cause: str


class ModelSelected(Record, frozen=True):
    TYPE = "model/selection"
    choice: ModelChoice


class RequestHeader(Record, frozen=True):
    """What requests hold beside the history, from here on. `changed` says what differs."""

    TYPE = "request/header"
    choice: ModelChoice
    system: str
    tools: tuple[ToolSchema, ...]
    changed: tuple[Literal["model", "prompt", "tools"], ...] = ()

    def after(self, earlier: "RequestHeader") -> "RequestHeader":
        """This header, saying how it differs from that one."""
        differences = (
            ("model", earlier.choice != self.choice),
            ("prompt", earlier.system != self.system),
            ("tools", earlier.tools != self.tools),
        )
        return replace(self, changed=tuple(name for name, differs in differences if differs))


class OutsideTool(Value, frozen=True):
    row: str
    schema: ToolSchema
    read_only: bool = False


class OutsideTools(Record, frozen=True):
    """The tools of plugins that act, from here on. A replay cannot ask those for their tools."""

    TYPE = "request/outside-tools"
    tools: tuple[OutsideTool, ...]


class RequestSent(Record, frozen=True):
    TYPE = "request/sent"
    digest: str
    size: int
    max_tokens: int | None = None


class RequestFailed(Record, frozen=True):
    """The attempt's chunks are void."""

    TYPE = "request/error"
    kind: str
    message: str


class SideUsage(Record, frozen=True):
    """Tokens spent outside a step, as on a summary."""

    TYPE = "request/usage"
    purpose: str
    usage: Usage
    cost: float | None = None
