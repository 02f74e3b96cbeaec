"""Tests wait for conditions, not for time to pass."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 60.0
_POLL = 0.005


def wait_until(condition: Callable[[], T | None], timeout: float = PATIENCE) -> T:
    """The first true value of `condition()`. It blocks; in an async test, use `eventually`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check(deadline, timeout)
        time.sleep(_POLL)
    return value


async def eventually(condition: Callable[[], T | None], timeout: float = PATIENCE) -> T:
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check(deadline, timeout)
        await asyncio.sleep(_POLL)
    return value


def _check(deadline: float, timeout: float) -> None:
    if time.monotonic() > deadline:
        raise AssertionError(f"the condition did not hold within {timeout:g} s")
