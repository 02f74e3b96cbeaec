"""95% intervals. The unit is the task: its repeats are alike, so they are no new samples."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)
_FEW = (12.706, 4.303, 3.182, 2.776)  # Student's t, where the expansion below is too rough


class Estimate(NamedTuple):
    value: float
    low: float | None  # None where there are too few tasks for an interval
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def student(freedom: int) -> float:
    """The two-sided 95% point of Student's t, by the Cornish-Fisher expansion.

    >>> [round(student(it), 2) for it in (1, 5, 10, 30)]
    [12.71, 2.57, 2.23, 2.04]
    """
    if freedom <= len(_FEW):
        return _FEW[freedom - 1]
    z = _Z
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def mean(values: Sequence[float]) -> Estimate | None:
    """With Student's interval."""
    if len(values) < 2:
        return Estimate(values[0], None, None) if values else None
    middle = fmean(values)
    reach = student(len(values) - 1) * stdev(values) / sqrt(len(values))
    return Estimate(middle, middle - reach, middle + reach)


def rate(shares: Sequence[float]) -> Estimate | None:
    """Of each task's share of passes, with Wilson's interval.

    A share varies no more than one pass or failure does, so with repeats it errs on the wide side.

    >>> [round(it, 3) for it in rate([1] * 8 + [0] * 2)]
    [0.8, 0.49, 0.943]
    """
    if not (count := len(shares)):
        return None
    share, weight = fmean(shares), _Z**2 / count
    middle = (share + weight / 2) / (1 + weight)
    reach = sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Estimate(share, max(0, middle - reach), min(1, middle + reach))


def rate_difference(differences: Sequence[float]) -> Estimate | None:
    """Of each task's change in its share of passes, with Bonett and Price's interval.

    That adds one win and one loss, so a few tasks that all agree do not pass for certainty.

    >>> [round(it, 3) for it in rate_difference([1] * 8 + [-1] * 2 + [0] * 10)]
    [0.3, -0.014, 0.56]
    """
    if not differences:
        return None
    padded = [*differences, 1, -1]
    middle, value = fmean(padded), fmean(differences)
    reach = _Z * sqrt((fmean([it * it for it in padded]) - middle**2) / len(padded))
    return Estimate(value, max(-1, min(value, middle - reach)), min(1, max(value, middle + reach)))
