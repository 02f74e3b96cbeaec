"""What the reports say: each variant, and each one's difference from the first, task by task."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from dsh.batch import Batch, Status

from ._statistics import Estimate, mean, rate, rate_difference


class Run(NamedTuple):
    repeat: int
    status: Status
    passed: bool | None
    cost: float | None
    time: float | None  # these are None if the agent never started
    steps: int | None
    tokens: int | None


@dataclass(frozen=True)
class Measure:
    title: str
    read: Callable[[Run], float | None]
    show: Callable[[float], str]

    def cell(self, estimate: Estimate | None, signed: bool = False) -> tuple[str, str]:
        """The value, and its interval."""

        def one(value: float) -> str:
            sign = "-" if value < 0 else "+" if signed else ""
            return f"{sign}{self.show(abs(value))}"

        if estimate is None:
            return "-", ""
        if estimate.low is None or estimate.high is None:
            return one(estimate.value), ""
        return one(estimate.value), f"{one(estimate.low)} to {one(estimate.high)}"


def _money(value: float) -> str:
    return f"${value:,.{2 if value >= 1 or not value else 4 if value >= 0.001 else 6}f}"


PASSES = Measure("pass rate", lambda it: it.passed, lambda it: f"{it:.1%}")
COST = Measure("cost", lambda it: it.cost, _money)
TIME = Measure("time", lambda it: it.time, lambda it: f"{it:,.{1 if it >= 1 else 2}f} s")
STEPS = Measure("steps", lambda it: it.steps, lambda it: f"{it:,.1f}")
TOKENS = Measure("tokens", lambda it: it.tokens, lambda it: f"{it:,.0f}")
MEASURES = (PASSES, COST, TIME, STEPS, TOKENS)
Estimates = dict[Measure, Estimate | None]


class Summary(NamedTuple):
    name: str
    statuses: Counter[Status]
    means: Estimates  # for one run of a task


class Difference(NamedTuple):
    name: str
    baseline: str
    changes: Estimates
    better: int  # tasks that pass more often
    worse: int
    errors: tuple[int, int]  # runs of this variant, and of the baseline

    @property
    def verdict(self) -> str:
        if (change := self.changes[PASSES]) is None:
            return "no task has a check"
        if not change.excludes_zero:
            return "no clear difference in pass rate"
        return f"passes {'more' if change.value > 0 else 'less'} often"

    def __str__(self) -> str:
        counts = f" Tasks better: {self.better:,}, worse: {self.worse:,}."
        checked = self.changes[PASSES] is not None
        line = f"{self.name} against {self.baseline}: {self.verdict}.{counts * checked}"
        if any(self.errors):  # an outage would pass for a worse, and cheaper, variant
            line += " This counts runs that ended in an error: {:,} against {:,}.".format(
                *self.errors
            )
        return line


class Figures:
    """Only of the tasks and repeats that were asked for last."""

    def __init__(self, batch: Batch) -> None:
        plan = batch.plan
        self.ids = [task.id for task in batch.tasks()]
        self.runs: dict[str, dict[str, tuple[Run, ...]]] = {
            it.name: dict.fromkeys(self.ids, ()) for it in plan.variants
        }
        self.total = len(self.ids) * len(self.runs) * plan.repeats
        self.repeats = plan.repeats
        self.first_errors: dict[str | None, str] = {}  # a task for each of a few causes
        for it in batch.results():
            if it.id in (runs := self.runs.get(it.variant, {})) and it.repeat <= plan.repeats:
                spent = (it.time, it.steps, it.tokens) if it.log else (None, None, None)
                runs[it.id] += (Run(it.repeat, it.status, it.passed, it.cost, *spent),)
                if it.status == "error" and len(self.first_errors) < 3:
                    self.first_errors.setdefault(it.error, it.id)
        self.summaries = [self._summary(name) for name in self.runs]
        self.differences = [self._difference(name) for name in list(self.runs)[1:]]
        self.errors = sum(it.statuses["error"] for it in self.summaries)

    @property
    def progress(self) -> str:
        finished = sum(it.statuses.total() for it in self.summaries)
        return f"{finished:,} of {self.total:,} runs are finished"

    @property
    def headline(self) -> str:
        costs = [it.cost for name in self.runs for it in self._all(name) if it.cost is not None]
        spent = f" Cost in all: {_money(sum(costs))}." if costs else ""
        return f"Tasks: {len(self.ids):,}. Repeats: {self.repeats}. {self.progress}.{spent}"

    def _all(self, variant: str) -> Iterator[Run]:
        return (run for runs in self.runs[variant].values() for run in runs)

    def _by_task(self, variant: str, measure: Measure) -> Iterator[float | None]:
        for runs in self.runs[variant].values():
            values = [it for it in map(measure.read, runs) if it is not None]
            yield fmean(values) if values else None

    def _summary(self, name: str) -> Summary:
        means: Estimates = {}
        for measure in MEASURES:
            values = [it for it in self._by_task(name, measure) if it is not None]
            means[measure] = _not_negative((rate if measure is PASSES else mean)(values))
        return Summary(name, Counter(run.status for run in self._all(name)), means)

    def _difference(self, name: str) -> Difference:
        baseline = next(iter(self.runs))

        def paired(measure: Measure) -> Sequence[float]:
            pairs = zip(self._by_task(name, measure), self._by_task(baseline, measure), strict=True)
            return [new - old for new, old in pairs if new is not None and old is not None]

        changes = {it: (rate_difference if it is PASSES else mean)(paired(it)) for it in MEASURES}
        passes = paired(PASSES)
        better, worse = sum(it > 0 for it in passes), sum(it < 0 for it in passes)
        errors = {it.name: it.statuses["error"] for it in self.summaries}
        return Difference(name, baseline, changes, better, worse, (errors[name], errors[baseline]))


def _not_negative(estimate: Estimate | None) -> Estimate | None:
    return estimate._replace(low=max(0, estimate.low)) if estimate and estimate.low else estimate


def endings(summary: Summary) -> list[str]:
    return [f"{count:,} {status}" for status, count in summary.statuses.most_common()]
