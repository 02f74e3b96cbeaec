"""A tool, a call to it, and its result."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

import msgspec

from dsh.agent import Agent
from dsh.core import DshError, Next, event
from dsh.history import ToolKind
from dsh.llm import Content, Json, Part, ToolSchema, parts, text_of
from dsh.workplace import Workplace

_TAIL = 4000


class ToolError(DshError):
    """Raise it in a tool or a policy. The model reads the message, so say what to do next."""


class ToolResult(msgspec.Struct, frozen=True):
    content: tuple[Part, ...]
    is_error: bool = False
    meta: Json | None = None  # logged for screens and plugins; the model does not see it

    @classmethod
    def of(cls, content: Content, *, is_error: bool = False, meta: Json | None = None) -> Self:
        return cls(parts(content), is_error, meta)

    @classmethod
    def error(cls, message: str) -> Self:
        return cls.of(f"Error: {message}", is_error=True)

    @property
    def text(self) -> str:
        return text_of(self.content)


class Tool(msgspec.Struct, frozen=True, eq=False):
    schema: ToolSchema
    check: Callable[[Json], Json]  # gives the arguments in their one spelling, or raises ToolError
    run: Callable[["ToolCall"], Awaitable[ToolResult]]
    owner: str  # the row that registered it
    read_only: bool = False
    parallel: bool = False
    kind: ToolKind = "other"
    timeout: float | None = None
    title: Callable[[Json], str] | None = None
    preview: Callable[["ToolCall"], Awaitable[str]] | None = None

    @property
    def name(self) -> str:
        return self.schema.name

    def summarize(self, arguments: Json) -> str:
        """One line that says what a call is about, without the tool's name."""
        text = next((it for it in arguments.values() if isinstance(it, str)), "")
        if self.title:
            with suppress(Exception):  # a faulty label must not end the turn
                text = self.title(arguments)
        line = " ".join(text[:400].split())
        return line if len(line) <= 200 else f"{line[:199]}…"


class Output:
    """The end of what a call has shown so far: its result, should it be cut short."""

    tail = ""


class ToolCall(msgspec.Struct, frozen=True):
    """A tool receives this through a parameter annotated with it."""

    id: str
    tool: Tool
    arguments: Json
    agent: Agent
    workplace: Workplace
    output: Output = msgspec.field(default_factory=Output)

    @property
    def name(self) -> str:
        return self.tool.name

    def replace(self, *, arguments: Json | None = None, workplace: Workplace | None = None) -> Self:
        """For a policy that rewrites the call, or changes what it may do."""
        checked = self.arguments if arguments is None else self.tool.check(arguments)
        return msgspec.structs.replace(
            self, arguments=checked, workplace=workplace or self.workplace
        )

    def show(self, text: str) -> None:
        """Pass live output on to screens."""
        self.output.tail = (self.output.tail + text[-_TAIL:])[-_TAIL:]
        self.agent.ctx.emit(tools_output, self, text)


@event("tools/pre-execute", "waterfall", policy=True)
async def tools_pre_execute(next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
    """Policy: pass the call on, changed or not, or raise to deny it.

    Listeners that rewrite a call use a priority above 0; those that judge the final call, below.
    """
    raise NotImplementedError


@event("tools/execute", "waterfall")
async def tools_execute(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
    """Around the tool itself: watch it, or answer in its place."""
    raise NotImplementedError


@event("tools/post-execute", "waterfall", policy=True)
async def tools_post_execute(
    next: Next[ToolResult, ToolResult], result: ToolResult, call: ToolCall
) -> ToolResult:
    """Change the result, be it an error or not, before it is logged."""
    raise NotImplementedError


@event("tools/output", "emit")
def tools_output(call: ToolCall, text: str) -> None:
    """A running call has more output to show."""


@event("tools/crashed", "emit")
def tools_crashed(call: ToolCall, error: BaseException) -> None:
    """A tool or a listener raised what looks like a bug. `blame(error)` names its row."""
