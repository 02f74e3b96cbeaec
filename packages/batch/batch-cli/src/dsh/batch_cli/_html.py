"""The report as one HTML file. It is written in pieces, as it has a row for each task."""

from collections.abc import Iterator
from urllib.parse import quote

from dsh.batch import Batch, Task, Trial, page, text

from ._figures import COST, MEASURES, PASSES, TIME, Estimates, Figures, Measure, Run, endings
from ._plots import plot

_STYLE = """
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .7rem; border-bottom: 1px solid var(--line); text-align: right;
  vertical-align: top }
th:first-child, .tasks th, .tasks td { text-align: left }
tbody th { font-weight: 500; overflow-wrap: anywhere; min-width: 6rem }
small { display: block; color: var(--dim); white-space: nowrap }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 0 2rem }
svg { width: 100%; max-width: 30rem; font-size: 12px; fill: currentColor }
svg .grid { stroke: var(--line) } svg .zero { stroke: var(--dim); stroke-dasharray: 3 3 }
svg .tick { fill: var(--dim); font-size: 11px }
svg .mark { stroke: var(--accent); fill: var(--accent); stroke-width: 2; stroke-linecap: round }
.tasks a, .tasks span { margin-right: .6rem }
#differing:checked ~ .wide .alike { display: none }
"""
_METHOD = """<p class="dim">Intervals are 95%. Each task counts once, by the mean of its repeats.
Pass rates have Wilson's interval, their paired differences Bonett and Price's, and the rest
Student's. A run that ended in an error counts by its check. No correction is made for comparing
several variants.</p>"""


def write_report(batch: Batch, figures: Figures) -> None:
    draft = batch.folder / ".report.html.new"
    with draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_report(batch, figures))
    draft.replace(batch.folder / "report.html")


def _report(batch: Batch, figures: Figures) -> Iterator[str]:
    yield page(f"Batch {batch.folder.name}", _STYLE)
    yield f"<p>{text(figures.headline)}</p>"
    yield from (f"<p><b>{text(it)}</b></p>" for it in figures.differences)
    ended = {it.name: "<br>".join(endings(it)) for it in figures.summaries}
    yield "<h2>For one task</h2>"
    yield from _section({it.name: it.means for it in figures.summaries}, ended, False)
    if differences := figures.differences:
        yield f"<h2>Paired differences from {text(differences[0].baseline)}</h2>"
        yield from _section({it.name: it.changes for it in differences}, {}, True)
    yield _METHOD
    yield from _tasks(figures)


def _section(rows: dict[str, Estimates], ended: dict[str, str], signed: bool) -> Iterator[str]:
    measures = [it for it in MEASURES if any(row[it] for row in rows.values())]

    def cell(measure: Measure, row: Estimates) -> str:
        value, interval = measure.cell(estimate := row[measure], signed)
        clear = signed and estimate and estimate.excludes_zero
        return f"<td>{f'<b>{value}</b>' if clear else value}<small>{interval}</small>"

    yield '<div class="wide"><table><thead><tr><th>variant'
    yield from (f"<th>{it.title}" for it in measures)
    yield f"{'<th>ended' if ended else ''}<tbody>"
    for name, row in rows.items():
        yield f"<tr><th>{text(name)}{''.join(cell(it, row) for it in measures)}"
        yield f"<td>{ended[name]}\n" if ended else "\n"
    yield '</table></div><div class="plots">'
    for measure in measures:
        if measure in (PASSES, COST, TIME):
            drawn = plot(measure, {name: row[measure] for name, row in rows.items()}, signed)
            yield f"<div><h3>{measure.title.capitalize()}</h3>{drawn}</div>"
    yield "</div>"


def _tasks(figures: Figures) -> Iterator[str]:
    yield '<h2>Tasks</h2><p class="dim">Each run leads to its trajectory, diff and check.</p>'
    if figures.differences:
        yield '<input type="checkbox" id="differing"> '
        yield '<label for="differing">Only tasks on which the variants differ</label>'
    yield '<div class="wide"><table class="tasks"><thead><tr><th>task'
    yield from (f"<th>{text(name)}" for name in figures.runs)
    yield "<tbody>"
    for task_id in figures.ids:
        runs = {name: by_task[task_id] for name, by_task in figures.runs.items()}
        alike = len({tuple(sorted(map(_word, it))) for it in runs.values()}) == 1
        yield f"<tr{' class=alike' * alike}><th>{text(task_id)}"
        for name, repeats in runs.items():
            yield f"<td>{' '.join(_link(task_id, name, it) for it in sorted(repeats))}"
        yield "\n"
    yield "</table></div>"


def _word(run: Run) -> str:
    verdict = {True: "pass", False: "fail", None: ""}[run.passed]
    if run.status == "completed":
        return verdict or run.status
    return f"{verdict} ({run.status})" if verdict else run.status


def _link(task_id: str, variant: str, run: Run) -> str:
    style = "pass" if run.passed else "fail" if run.passed is False or run.status == "error" else ""
    if run.time is None:
        return f'<span class="{style}" title="It did not start.">{_word(run)}</span>'
    key = quote(Trial(Task(task_id, ""), variant, run.repeat).key)
    facts = f"repeat {run.repeat}: {run.steps} steps, {TIME.show(run.time)}"
    return f'<a class="{style}" href="tasks/{key}/trajectory.html" title="{facts}">{_word(run)}</a>'
