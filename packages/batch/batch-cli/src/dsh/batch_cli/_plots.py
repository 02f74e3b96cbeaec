"""A dot and its interval for each variant, as SVG."""

from math import ceil, floor, log10

from dsh.batch import text

from ._figures import COST, PASSES, Measure
from ._statistics import Estimate

_WIDTH, _LEFT, _RIGHT, _ROW = 340, 96, 30, 26


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers that cover a range.

    >>> ticks(0, 7.3), ticks(-12, 30)
    ([0.0, 5.0, 10.0], [-20.0, 0.0, 20.0, 40.0])
    """
    rough = (high - low or 1) / 3
    unit = 10.0 ** floor(log10(rough))
    step = next(it * unit for it in (1, 2, 5, 10) if it * unit >= rough)
    first = floor(low / step)
    return [it * step for it in range(first, max(ceil(high / step), first + 1) + 1)]


def _label(measure: Measure, value: float) -> str:
    if measure is PASSES:
        return f"{value:.0%}"
    number = f"{abs(value):,.8f}".rstrip("0").rstrip(".")
    return f"{'-' * (value < 0)}{f'${number}' if measure is COST else f'{number} s'}"


def plot(measure: Measure, rows: dict[str, Estimate | None], signed: bool) -> str:
    ends = [0, *(it for row in rows.values() for it in row or () if it is not None)]
    marks = [0, 0.5, 1] if measure is PASSES and not signed else ticks(min(ends), max(ends))
    bottom = _ROW * len(rows) + 4

    def x(value: float) -> str:
        share = (value - marks[0]) / (marks[-1] - marks[0])
        return f"{_LEFT + share * (_WIDTH - _LEFT - _RIGHT):.1f}"

    parts = [f'<svg viewBox="0 0 {_WIDTH} {bottom + 20}" role="img" aria-label="{measure.title}">']
    for mark in marks:
        style = "zero" if signed and not mark else "grid"
        parts.append(f'<path class="{style}" d="M{x(mark)} 0V{bottom}"/>')
        if measure is not COST or mark in (marks[0], marks[-1]):  # prices are long
            place = f'x="{x(mark)}" y="{bottom + 14}" text-anchor="middle"'
            parts.append(f'<text class="tick" {place}>{_label(measure, mark)}</text>')
    for number, (name, row) in enumerate(rows.items()):
        y = _ROW * number + 15
        shown = text(name if len(name) < 14 else f"{name[:6]}…{name[-6:]}")
        parts.append(f"<g><title>{text(name)}: {' '.join(measure.cell(row, signed))}</title>")
        parts.append(f'<text x="0" y="{y + 4}">{shown}</text>')
        if row and row.low is not None and row.high is not None:
            parts.append(f'<path class="mark" d="M{x(row.low)} {y}H{x(row.high)}"/>')
        if row:
            parts.append(f'<circle class="mark" cx="{x(row.value)}" cy="{y}" r="3.5"/>')
        parts.append("</g>")
    return "".join([*parts, "</svg>"])
