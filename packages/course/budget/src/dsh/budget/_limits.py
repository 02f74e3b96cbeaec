"""Limits, and what has been spent against them."""

import re
import time

from dsh.core import ConfigError
from dsh.llm import Value

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


class Limits(Value, frozen=True):
    """None is no limit."""

    max_steps: int | None = None
    max_tokens: int | None = None  # all input, cached or not, and all output
    max_cost: float | None = None  # in the currency of the model's prices
    max_time: float | None = None  # seconds on the clock

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise ConfigError(f"{name.replace('_', '-')} must be above 0, not {value}.")


def parse_seconds(text: str) -> float:
    """A length of time, as people write it.

    >>> parse_seconds("90"), parse_seconds("1.5h"), parse_seconds("1h30m")
    (90.0, 5400.0, 5400.0)
    """
    piece = r"(\d+(?:\.\d+)?) ?([smhd]|$) ?"
    if not re.fullmatch(f"(?:{piece})+", text := text.strip().lower()):
        raise ConfigError(f"{text!r} is not a length of time. Write it as 90s, 30m or 1h30m.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(piece, text))


class Account:
    """What one agent and its subagents have spent since their limits were set."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.steps = 0
        self.tokens = 0
        self.cost = 0.0
        self._began = time.monotonic()

    def __str__(self) -> str:
        lines = self._lines()
        return ", ".join(
            f"{it} {round(spent, 2):,.10g} of {most:,.10g}" for it, spent, most in lines
        )

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float | None:
        return self.limits.max_time and self.limits.max_time - self.seconds

    @property
    def exhausted(self) -> str | None:
        """A sentence that names the limit that has been reached, if any."""
        reached = (f"{name} {most:,.10g}" for name, spent, most in self._lines() if spent >= most)
        remedy = "To go on, resume the session or set a new /budget."
        return next((f"the budget is spent: {it} was reached. {remedy}" for it in reached), None)

    def _lines(self) -> list[tuple[str, float, float]]:
        limits = self.limits
        lines = (
            ("max-steps", self.steps, limits.max_steps),
            ("max-tokens", self.tokens, limits.max_tokens),
            ("max-cost", self.cost, limits.max_cost),
            ("max-time", self.seconds, limits.max_time),
        )
        return [(name, spent, most) for name, spent, most in lines if most is not None]
