"""Numbers and times, as pages show them."""

import time
from pathlib import Path

from dsh.screen import duration


def elapsed(milliseconds: float) -> str:
    """
    >>> elapsed(12.3), elapsed(2500), elapsed(125_000)
    ('12ms', '2.5s', '2m 5s')
    """
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    return f"{milliseconds / 1000:.1f}s" if milliseconds < 60_000 else duration(milliseconds / 1000)


def moment(seconds: float, layout: str = "") -> str:
    """By default, the time of day for today, and the date for other days."""
    then = time.localtime(seconds)
    usual = "%H:%M" if then[:3] == time.localtime()[:3] else "%Y-%m-%d"
    return time.strftime(layout or usual, then)


def short_path(path: str) -> str:
    home = Path.home()
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path
