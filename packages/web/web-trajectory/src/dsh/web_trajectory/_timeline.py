"""Lays a stretch of steps out in lanes. Time runs to scale, but long waits are shortened."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from dsh.session import Event, Session
from dsh.subagents import SubagentFinished, SubagentStarted
from dsh.trajectory import Step

from ._rows import Row, rows_of

_STEPS = 30
_TRACKS = 6  # in a lane, at most; more share the last
_LONGEST = 6  # times the usual step
_LEAST = 0.5  # the width of the shortest bar, in per cent


class Bar(NamedTuple):
    x: float  # per cent
    width: float
    track: int
    row: Row | None = None
    child: SubagentStarted | None = None
    failed: bool = False


class Timeline(NamedTuple):
    lanes: dict[str, list[Bar]]
    ticks: list[tuple[Step, float, float]]  # each step, with its place and width


class _Span(NamedTuple):
    child: SubagentStarted
    started: float
    ended: float | None = None
    failed: bool = False


class _Spans:
    READS = (SubagentStarted, SubagentFinished)

    def __init__(self) -> None:
        self.all: list[_Span] = []
        self._open: dict[str, int] = {}

    def apply(self, event: Event[SubagentStarted | SubagentFinished]) -> None:
        if isinstance(record := event.data, SubagentStarted):
            self._open[record.id] = len(self.all)
            self.all.append(_Span(record, event.time))
        elif (at := self._open.pop(record.id, None)) is not None:
            failed = record.reason.kind != "completed"
            self.all[at] = self.all[at]._replace(ended=event.time, failed=failed)


class _Scale:
    """From a time to a place. No stretch between two moments takes over all the room."""

    def __init__(self, moments: Iterable[float], spans: Sequence[tuple[float, float]]) -> None:
        usual = median(end - start for start, end in spans) or 1
        pauses = {end for _, end in spans[:-1]}
        self._times = sorted({*moments, *(it for span in spans for it in span)})
        lengths = (
            min(end - start, usual * (0.5 if start in pauses else _LONGEST))
            for start, end in pairwise(self._times)
        )
        self._places = [0.0, *accumulate(lengths)]

    def __call__(self, time: float) -> float:
        times, places = self._times, self._places
        at = bisect_right(times, time)
        if not 0 < at < len(times):
            return 100 if at else 0
        share = (time - times[at - 1]) / (times[at] - times[at - 1])
        return round((places[at - 1] + share * (places[at] - places[at - 1])) / places[-1] * 100, 2)


def timeline_of(session: Session, steps: Sequence[Step], chosen: Step | None) -> Timeline:
    last = max(0, len(steps) - _STEPS)
    first = min((chosen.number - 1) // _STEPS * _STEPS, last) if chosen else last
    shown = steps[first : first + _STEPS]
    now = max([it.time for it in session.raw(len(session) - 1)], default=shown[-1].started)
    spans = [(it.started, it.ended or now) for it in shown]
    rows = [row for step in shown for row in rows_of(step)]
    scale = _Scale((it.ended or now for it in rows), spans)

    def bar(started: float, ended: float | None) -> Bar:
        x = min(scale(started), 100 - _LEAST)
        return Bar(x, round(max(scale(ended or now) - x, _LEAST), 2), 0)

    inputs = {row.step.number: row for row in rows if row.lane == "input" and row.label != "user"}
    inputs |= {row.step.number: row for row in rows if row.lane == "input" and row.label == "user"}
    calls = sorted((row for row in rows if row.lane == "tool"), key=lambda row: row.started)
    children = [
        bar(it.started, it.ended)._replace(child=it.child, failed=it.failed)
        for it in session.project(_Spans).all
        if it.started <= spans[-1][1] and (it.ended or now) >= spans[0][0]
    ]

    def bars(rows: Iterable[Row]) -> list[Bar]:
        return [bar(it.started, it.ended)._replace(row=it, failed=it.failed) for it in rows]

    lanes = {
        "Input": bars(inputs.values()),
        "Model": bars(row for row in rows if row.lane == "model"),
        "Tools": _stacked(bars(calls), [(it.started, it.ended or now) for it in calls]),
        "Subagents": [it._replace(track=min(at, _TRACKS - 1)) for at, it in enumerate(children)],
    }
    ticks = [(step, *bar(*span)[:2]) for step, span in zip(shown, spans, strict=True)]
    return Timeline({name: it for name, it in lanes.items() if it or name != "Subagents"}, ticks)


def _stacked(bars: Sequence[Bar], spans: Sequence[tuple[float, float]]) -> list[Bar]:
    """Calls that overlap in time go on tracks of their own."""
    free_from: list[float] = []
    stacked: list[Bar] = []
    for bar, (start, end) in zip(bars, spans, strict=True):
        track = next((at for at, it in enumerate(free_from) if it <= start), len(free_from))
        free_from[track : track + 1] = [end]
        stacked.append(bar._replace(track=min(track, _TRACKS - 1)))
    return stacked
