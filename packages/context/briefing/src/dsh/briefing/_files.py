"""What files that people write for the model have in common."""

import os
import time

from dsh.agent import Agent
from dsh.core import DshError

_FRESH_SECONDS = 10.0


def as_text(data: bytes, path: str) -> str:
    """The same text however its lines end. It cannot close the tag that it is sent in."""
    try:
        if b"\0" in data:
            raise UnicodeError
        text = data.decode("utf-8-sig")
    except UnicodeError:
        raise DshError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return (
        text.replace("\r\n", "\n").replace("\r", "\n").replace("</context", "<\\/context").strip()
    )


def project_root(cwd: str) -> str | None:
    """The nearest folder on this machine, from `cwd` up, that holds `.git`."""
    while not os.path.lexists(os.path.join(cwd, ".git")):
        if cwd == (cwd := os.path.dirname(cwd)):
            return None
    return cwd


class Watch:
    """Says when to look at an agent's files again, and tells the user of each problem once."""

    def __init__(self) -> None:
        self._turn = -1
        self._looked = 0.0
        self._warned: set[str] = set()

    def due(self, agent: Agent) -> bool:
        """At each turn, and within a turn now and then: most steps should touch no file."""
        now, turn = time.monotonic(), agent.progress.turn
        if due := turn != self._turn or now - self._looked > _FRESH_SECONDS:
            self._turn, self._looked = turn, now
        return due

    def expire(self) -> None:
        self._turn = -1

    def warn(self, agent: Agent, problem: str) -> None:
        if problem not in self._warned and not agent.parent:
            self._warned.add(problem)
            agent.notify(problem, warning=True)
