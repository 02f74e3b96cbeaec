"""What is handed to the app's next version, so that a reload loses no line, draft or question."""

from collections.abc import Callable

from dsh.agent import Agent
from dsh.core import Host

from ._asking import Asker
from ._editor import Draft
from ._leaving import Farewell
from ._scrollback import Scrollback
from ._transcript import Transcript


class Kept:
    def __init__(self, host: Host) -> None:
        self.out = Scrollback()
        self.asker = Asker(self.out)
        self.draft = Draft()
        self.transcript: Transcript | None = None
        self.interrupt: Callable[[], object] = lambda: None
        self.farewell = Farewell(host)
        host.tree.ctx.defer(self.farewell, "farewell")

    @property
    def agent(self) -> Agent | None:
        return self.transcript.agent if self.transcript else None

    @property
    def running(self) -> bool:
        return self.agent is not None and self.agent.phase != "idle"
