"""One session's log, as lines. What is final goes to the scrollback; the rest, in frames."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from dsh.agent import Agent, Queued
from dsh.course import Goal, GoalChanged, Todo, TodosWritten
from dsh.history import (
    AssistantSaid,
    RequestFailed,
    Rewound,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
    UserSaid,
)
from dsh.llm import Delta, Image, UserMessage
from dsh.screen import ToolSummary, duration, ending, summarize
from dsh.session import Event, Notice, Record

from . import _calls
from ._lines import ACCENT, DOT, Line, Part, first_line, row, wrap
from ._records import ShellRan
from ._scrollback import CALL, Render, Scrollback

if TYPE_CHECKING:
    from ._stream import MarkdownStream

_KINDS = (
    *(TurnStart, TurnEnd, UserSaid, AssistantSaid, RequestFailed, ToolCalled, ToolReturned),
    *(Notice, Queued, TodosWritten, GoalChanged, ShellRan),
)
_REPLAYED_MESSAGES = 60
_USER_LINES = 24
LONG_TURN = 20  # seconds
_TODO_MARKS = {
    "completed": ("✓ ", "green"),
    "in_progress": ("▸ ", ACCENT),
    "pending": ("○ ", "dim"),
}
_TODO_STYLES = {"completed": "dim", "in_progress": "bold", "pending": ""}


class _Running:
    def __init__(self, event: Event[ToolCalled]) -> None:
        self.call = event.data
        self.since = event.time / 1000
        self.output = ""
        self.diff = ""  # as an approval showed it


class Transcript:
    def __init__(self, agent: Agent, out: Scrollback) -> None:
        self.agent = agent
        self.turn_began = time.time()
        self.todos: Sequence[Todo] = ()  # as written in this turn
        self._out = out
        self._position = 0
        self._stream: MarkdownStream | None = None
        self._streamed = False  # whether this attempt's text came in deltas
        self._thought: list[str] = []
        self._thought_began = 0.0
        self._running: dict[str, _Running] = {}
        self._folded: deque[Render] = deque(maxlen=50)
        self._unfolded = 0
        self._todos: Sequence[Todo] = ()
        self._goal: Goal | None = None

    @property
    def writing(self) -> bool:
        return self._stream is not None

    @property
    def doing(self) -> str:
        if self._running:
            return "Running"
        return "Writing" if self._stream else "Thinking" if self._thought else "Working"

    def replay(self) -> None:
        """Show the end of the log, without the turns that were rewound."""
        session = self.agent.session
        types = session.types
        replies = (at for at in reversed(range(len(types))) if types[at] == AssistantSaid.TYPE)
        if start := next(islice(replies, _REPLAYED_MESSAGES, None), 0):
            self._out.notice(f"Earlier messages: dsh session show {session.id}")
        rewound = session.latest(Rewound)
        dropped, hidden = set(rewound.dropped if rewound else ()), False
        turn = next(
            (at for at in range(start, -1, -1) if types[at : at + 1] == [TurnStart.TYPE]), 0
        )
        hidden = any(
            it.data.turn in dropped for it in session.read(TurnStart, start=turn, stop=start)
        )
        self._position = len(session)
        for event in session.read(*_KINDS, start=start):
            hidden = event.data.turn in dropped if isinstance(event.data, TurnStart) else hidden
            if not hidden:
                self._show(event)
            hidden &= not isinstance(event.data, TurnEnd)

    def catch_up(self) -> None:
        session = self.agent.session
        start, self._position = self._position, len(session)
        for event in session.read(*_KINDS, start=start):
            self._show(event)

    def on_delta(self, delta: Delta) -> None:
        if delta.kind == "text":
            self._write(delta.text)
            self._streamed = True
        elif not self._stream:
            self._thought_began = self._thought_began if self._thought else time.time()
            self._thought.append(delta.text)

    def on_output(self, call_id: str, text: str) -> None:
        if running := self._running.get(call_id):
            running.output = (running.output + text)[-4000:]

    def diff_shown(self, call_id: str, diff: str) -> None:
        if running := self._running.get(call_id):
            running.diff = diff

    def unfold(self) -> None:
        """Print the last result or reasoning in full; each further call, the one before."""
        if self._unfolded < len(self._folded):
            self._unfolded += 1
            self._out.add(self._folded[-self._unfolded])

    def commit(self) -> None:
        """Hand the scrollback what has become final of the reply."""
        if (stream := self._stream) and stream.has_news and not self._out.busy:
            self._out.add(stream.take, stream)

    def unfinished(self, width: int, mark: Part, *, calls: bool) -> list[Line]:
        """The lines that will change yet."""
        if self._stream:
            tail = [] if self._out.busy else self._stream.tail(width)
            return [[], *tail] if tail and not self._out.follows(self._stream) else tail
        if self._thought:
            text = " ".join("".join(self._thought[-400:])[-width * 3 :].split())
            return [[], *list(wrap((text, "dim italic"), width=width, first="  "))[-2:]]
        lines: list[Line] = [] if self._out.follows(CALL) else [[]]
        for it in self._running.values() if calls else ():
            lines += _calls.running(
                summarize(it.call), it.output, time.time() - it.since, mark, width
            )
        return lines if any(lines) else []

    def _show(self, event: Event[Record]) -> None:
        out = self._out
        match record := event.data:
            case TurnStart():
                self.turn_began, self.todos = event.time / 1000, ()
            case UserSaid(message) if message.source == "user":
                out.add(lambda width: said(message, width))
            case Queued(message, wake=True) if message.source not in ("user", "goal"):
                # A goal's rounds come with a notice.
                line = (f"↳ {message.source}", "magenta"), DOT, (first_line(message.text), "dim")
                out.add(lambda width: [row(*line, width=width)], "woken")
            case AssistantSaid(message):
                if not self._streamed:
                    self._thought = self._thought or [message.reasoning]
                    self._write(message.text)
                self._end_reply()
            case RequestFailed():
                void = self._streamed
                self._end_reply()
                if void:
                    out.notice("That reply broke off, and the model will not see it.", "warning")
            case ToolCalled():
                self._running[record.call_id] = _Running(Event("", 0, event.time, record))
            case ToolReturned():
                self._show_result(record)
            case ShellRan():
                state = "failed" if record.failed else "done"
                call = ToolSummary("", "!", record.command, "execute", state, "", record.output)
                out.add(lambda width: _calls.unfolded(call, width))
            case TodosWritten():
                self._show_todos(record.todos)
            case GoalChanged():
                self._show_goal(record.goal)
            case Notice():
                out.notice(record.text, record.level)
            case TurnEnd():
                self._end_turn(record, event.time / 1000 - self.turn_began)
            case _:
                pass

    def _write(self, text: str) -> None:
        if self._stream is None and text.strip():
            from ._stream import MarkdownStream

            self._end_thought()
            self._stream = MarkdownStream()
        if self._stream:
            self._stream.feed(text)

    def _end_thought(self) -> None:
        text, began = "".join(self._thought).strip(), self._thought_began
        self._thought, self._thought_began = [], 0.0
        if text:
            seconds = time.time() - began if began else 0
            label = f"∴ Thought for {duration(seconds)}" if seconds >= 1 else "∴ Thought"
            line = (label, "dim"), DOT, (first_line(text), "dim italic")
            self._out.add(lambda width: [row(*line, width=width)], CALL)
            self._fold(lambda width: wrap((text, "dim italic"), width=width, first=("▾ ", "dim")))

    def _end_reply(self) -> None:
        self._end_thought()
        if stream := self._stream:
            self._out.add(lambda width: stream.take(width, final=True), stream)
        self._stream, self._streamed = None, False

    def _end_turn(self, record: TurnEnd, seconds: float) -> None:
        self._end_reply()
        self._running.clear()
        if text := ending(record.reason):
            self._out.notice(text, "error" if record.reason.kind == "error" else "warning")
        elif seconds >= LONG_TURN:
            self._out.say((f"Worked for {duration(seconds)}", "dim"))

    def _show_result(self, record: ToolReturned) -> None:
        running = self._running.pop(record.message.call_id, None)
        call = summarize(running.call if running else None, record)
        if call.name == "todo_write" and call.state == "done":
            return  # its record is shown
        with_diff = not running or running.diff != call.diff
        self._out.add(lambda width: _calls.finished(call, width, with_diff=with_diff), CALL)
        self._fold(lambda width: _calls.unfolded(call, width))

    def _fold(self, render: Render) -> None:
        self._folded.append(render)
        self._unfolded = 0

    def _show_todos(self, todos: Sequence[Todo]) -> None:
        """A new list is shown whole; after that, what was completed."""
        before, self._todos, self.todos = self._todos, todos, todos
        same = [it.content for it in before] == [it.content for it in todos]
        shown = [it for it in todos if not same or (it not in before and it.status == "completed")]
        done = sum(it.status == "completed" for it in todos)

        def lines(width: int) -> Iterator[Line]:
            yield row(("● ", "green"), ("todos", "bold"), DOT, (f"{done}/{len(todos)}", "dim"))
            yield from (todo_line(it, width) for it in shown)

        if shown:
            self._out.add(lines)

    def _show_goal(self, goal: Goal | None) -> None:
        before, self._goal = self._goal, goal
        if goal and not (before and (before.id, before.revision) == (goal.id, goal.revision)):
            why = (DOT, (goal.reason, "dim")) if goal.reason else ()
            state = (f"Goal {goal.status}", "bold magenta")
            self._out.say(state, DOT, goal.objective, *why, first=("◎ ", "magenta"))


def todo_line(todo: Todo, width: int) -> Line:
    return row(
        "  ", _TODO_MARKS[todo.status], (todo.content, _TODO_STYLES[todo.status]), width=width
    )


def said(message: UserMessage, width: int) -> Iterator[Line]:
    bar = ("▌ ", ACCENT)
    lines = wrap((message.text[:20_000].strip("\n"), "bold"), width=width, first=bar, rest=bar)
    yield from islice(lines, _USER_LINES)
    if next(lines, None):
        yield row(bar, (f"… {len(message.text):,} characters in all", "dim"), width=width)
    for image in (it for it in message.content if isinstance(it, Image)):
        yield row(bar, (f"[image {image.name}]", "dim"), width=width)
