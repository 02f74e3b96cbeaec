"""Draws a window of a log as a conversation. Only the events of that window are read."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from dsh.agent import Agent
from dsh.history import (
    AssistantChunk,
    AssistantSaid,
    HistoryEdited,
    RequestFailed,
    Rewound,
    StepStart,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    UserSaid,
)
from dsh.llm import Call
from dsh.reload import Reloaded
from dsh.screen import summarize
from dsh.session import Event, Notice, Record, Session
from dsh.web import Markup, ToolUse, Visit

from ._files import templates
from ._streams import Streams

_PAGE = 40  # steps at first, and with each move of the window
_WINDOW = 3 * _PAGE
_SHOWN = (UserSaid, AssistantSaid, TurnEnd, Notice, Reloaded, HistoryEdited, Rewound)


class Transcript:
    """The query's `from` is the position at which the window begins; `at`, a seq to show."""

    def __init__(
        self, visit: Visit, session: Session, agent: Agent | None, streams: Streams
    ) -> None:
        self.session = session
        self.agent = agent
        self._visit = visit
        self._streams = streams
        at, start = visit.number("at"), visit.number("from")
        self._target = None if at is None else session.position(at)
        if start is None:
            start = self._back(len(session), _PAGE) if at is None else self._back(at, 3)
        self._starts = [start := min(start, len(session)), *islice(self._after(start), _WINDOW)]
        self.at_end = len(self._starts) <= _WINDOW

    @property
    def earlier(self) -> str | None:
        start = self._starts[0]
        return self._visit.link(**{"from": self._back(start, _PAGE)}) if start else None

    @property
    def later(self) -> str | None:
        return None if self.at_end else self._visit.link(**{"from": self._starts[_PAGE]})

    def steps(self) -> Markup:
        session, rewound = self.session, self.session.latest(Rewound)
        edges = [*self._starts, len(session)] if self.at_end else self._starts
        drawn: list[Markup] = []
        for start, stop in pairwise(edges):
            is_open = stop == len(session) and self.agent is not None
            reveal = self._target is not None and start <= self._target < stop

            def draw(start: int = start, stop: int = stop, reveal: bool = reveal) -> Markup:
                return self._step(start, stop, rewound, reveal)

            key = None if is_open else (session.id, stop, rewound, reveal)
            drawn.append(self._visit.part(f"step-{start}", draw, key))
        return Markup().join(drawn)

    def stream(self) -> Markup:
        if not (self.agent and self.at_end):
            return Markup()
        if stream := self._streams.replies.get(self.session.id):
            stream.settle()
        return templates.draw("stream.html", self._visit, stream=stream, agent=self.agent)

    def _back(self, position: int, steps: int) -> int:
        types = self.session.types
        earlier = range(min(position, len(types)) - 1, -1, -1)
        starts = list(islice((at for at in earlier if types[at] == StepStart.TYPE), steps + 1))
        return starts[-2] if len(starts) > steps else 0

    def _after(self, position: int) -> Iterator[int]:
        types = self.session.types
        with suppress(ValueError):
            while True:
                yield (position := types.index(StepStart.TYPE, position + 1))

    def _step(self, start: int, stop: int, rewind: Rewound | None, reveal: bool) -> Markup:
        session = self.session
        kinds = (*_SHOWN, StepStart, ToolCalled, ToolReturned)
        events: list[Event[Any]] = list(session.read(*kinds, start=start, stop=stop))
        records = [event.data for event in events]
        step = next((it for it in records if isinstance(it, StepStart)), None)
        called = {it.call_id: it for it in records if isinstance(it, ToolCalled)}
        returned = {it.message.call_id: it for it in records if isinstance(it, ToolReturned)}
        answered = any(isinstance(it, AssistantSaid) for it in records)
        streaming = stop == len(session) and session.id in self._streams.replies

        def card(seq: int, index: int, call: Call) -> Markup:
            began, result = called.get(call.id), returned.get(call.id)
            output = self._streams.output(session.id, call.id)
            return self._visit.part(
                f"call-{seq}-{index}",
                lambda: self._card(seq, index, call, began, result, output),
                (session.id, began is None, result is None, output, self.agent is None),
            )

        return templates.draw(
            "step.html",
            self._visit,
            session=session,
            step=step,
            events=[event for event in events if isinstance(event.data, _SHOWN)],
            unfinished="" if answered or streaming else self._unfinished(start, stop),
            rewound=bool(step and rewind and step.turn in rewind.dropped),
            last_rewind=rewind,
            reveal=reveal,
            card=card,
        )

    def _unfinished(self, start: int, stop: int) -> str:
        """The text of a reply that a crash cut off, or that another process is still getting."""
        text: list[str] = []
        events: Iterator[Event[Record]] = self.session.read(
            AssistantChunk, RequestFailed, start=start, stop=stop
        )
        for event in events:
            if not isinstance(chunk := event.data, AssistantChunk):
                text.clear()
            elif chunk.kind == "text":
                text.append(chunk.text)
        return "".join(text)

    def _card(
        self,
        seq: int,
        index: int,
        call: Call,
        began: ToolCalled | None,
        result: ToolReturned | None,
        output: str,
    ) -> Markup:
        try:
            arguments = call.parse()
        except ValueError:
            arguments = {"arguments": call.arguments}
        use = ToolUse(
            call.name, arguments, result and result.message, result and result.meta, output
        )
        custom = ""
        if renderer := self._visit.web.renderers.get(call.name):
            custom = self._visit.part(f"renderer-{seq}-{index}", lambda: renderer(use))
        return templates.draw(
            "call.html",
            self._visit,
            use=use,
            summary=summarize(began, result),
            waiting=result is None and began is None,
            custom=custom,
            inspect=f"/s/{self.session.id}/trajectory?seq={seq}",
        )
