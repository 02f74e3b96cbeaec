"""Context size and cache hits, over all the steps of a session."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh.trajectory import Step

_COLUMNS = 120


class Column(NamedTuple):
    step: Step  # the one with the largest request, of those that the column stands for
    first: int
    last: int
    broken: bool  # whether one of them could not extend the request before it


class Chart(NamedTuple):
    columns: list[Column]
    peak: int


def chart_of(steps: Sequence[Step]) -> Chart:
    size = -(-len(steps) // _COLUMNS)
    columns = [
        Column(
            max(group := steps[at : at + size], key=lambda it: it.usage.prompt_tokens),
            group[0].number,
            group[-1].number,
            any(it.breaks for it in group),
        )
        for at in range(0, len(steps), size)
    ]
    return Chart(columns, max(it.step.usage.prompt_tokens for it in columns))
