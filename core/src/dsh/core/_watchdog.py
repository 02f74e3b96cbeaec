"""A time limit for code that blocks the event loop, which asyncio cannot interrupt."""

import asyncio
import signal
import threading
from collections.abc import Generator
from contextlib import contextmanager


class TimeLimit(BaseException):
    """Not an Exception, so that a retry loop in the blocked code does not swallow it."""


@contextmanager
def watchdog(seconds: float, task: "asyncio.Task[object] | None" = None) -> Generator[None]:
    """Raise TimeLimit in the code that runs after `seconds`; with `task`, only in its code."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        if task is None or asyncio.current_task(task.get_loop()) is task:
            raise TimeLimit(f"still running after {seconds:g} s")

    previous = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, 0.25)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        signal.setitimer(signal.ITIMER_REAL, *timer)
