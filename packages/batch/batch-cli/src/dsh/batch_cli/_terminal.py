"""The progress bar, on stderr, and the report, on stdout."""

import time
from pathlib import Path

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from dsh.batch import Batch, Result
from dsh.core import printable

from ._figures import COST, MEASURES, Estimates, Figures, Measure, endings

_LINE_SECONDS = 10  # between lines of progress, where there is no terminal


def _console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


class Progress:
    def __init__(self, batch: Batch) -> None:
        self._console = _console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=1800,
            disable=not self._console.is_terminal,
        )
        self._total = sum(1 for _ in batch.trials())
        self._finished = self._total - sum(1 for _ in batch.pending())
        self._passed = self._failed = self._errors = 0
        self._cost = 0.0
        self._printed = time.monotonic()
        for result in batch.results():
            self._count(result)
        if self._finished:
            self.note(f"going on: {self._finished:,} of {self._total:,} runs are finished.")
        self._task = self._bar.add_task(self._tally(), total=self._total, completed=self._finished)
        self._bar.start()
        batch.on_result, batch.notify = self._advance, self.note

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def note(self, text: str) -> None:
        self._console.print(f"dsh: {printable(text)}", soft_wrap=True)

    def _count(self, result: Result) -> None:
        self._passed += result.passed is True
        self._failed += result.passed is False
        self._errors += result.status == "error"
        self._cost += result.cost or 0

    def _tally(self) -> str:
        counts = (("passed", self._passed), ("failed", self._failed), ("in error", self._errors))
        words = [f"{count:,} {what}" for what, count in counts if count]
        return ", ".join([*words, COST.show(self._cost)] if self._cost else words)

    def _advance(self, result: Result) -> None:
        self._count(result)
        self._finished += 1
        if result.status == "error":
            self.note(f"{result.id} ({result.variant}, repeat {result.repeat}): {result.error}")
        self._bar.update(self._task, completed=self._finished, description=self._tally())
        if self._bar.disable and time.monotonic() > self._printed + _LINE_SECONDS:
            self._printed = time.monotonic()
            self.note(f"{self._finished:,}/{self._total:,} {self._tally()}")


def print_report(figures: Figures, out: Path) -> None:
    console = _console(stderr=False)
    if not console.is_terminal:
        console.width = max(console.width, 24 * (len(figures.summaries) + 1))

    def say(line: str) -> None:
        console.print(printable(line), soft_wrap=True)

    say(figures.headline)
    say("Below each figure is its 95% interval. Differences are paired by task.")
    table = _table("for one task", {it.name: it.means for it in figures.summaries}, False)
    table.add_row("ended", *("\n".join(endings(it)) for it in figures.summaries))
    console.print(table)
    if differences := figures.differences:
        title = f"minus {differences[0].baseline}"
        console.print(_table(title, {it.name: it.changes for it in differences}, True))
        for difference in differences:
            say(str(difference))
    if figures.errors:
        say(f"Runs in error: {figures.errors:,}. To run them again, add --retry-errors.")
        for error, task_id in figures.first_errors.items():
            say(f"  {task_id}: {error}")
    say(f"Results: {out / 'results.jsonl'}\nReport: {out / 'report.html'}")


def _table(corner: str, columns: dict[str, Estimates], signed: bool) -> Table:
    def cell(measure: Measure, estimates: Estimates) -> Text:
        value, interval = measure.cell(estimate := estimates[measure], signed)
        clear = signed and estimate and estimate.excludes_zero
        return Text.assemble(
            (value, "bold" if clear else ""), (interval and f"\n{interval}", "dim")
        )

    heads = (Column(name, justify="right", overflow="fold") for name in columns)
    table = Table(Column(corner, overflow="fold"), *heads, box=box.SIMPLE_HEAD)
    for measure in MEASURES:
        if any(it[measure] for it in columns.values()):
            table.add_row(measure.title, *(cell(measure, it) for it in columns.values()))
    return table
