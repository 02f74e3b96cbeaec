"""One worker's go at a trial.

It writes only files with its own name, and removes only those of earlier attempts. So a worker
that was given up on, and still runs, cannot touch the work of its successor. Which result counts
is Temporal's decision: it accepts one completion for each activity.
"""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from dsh.batch import Result
from dsh.core import explain

from ._store import Store

RESULT = "result.json"
MOST_ATTEMPTS = 12


class Attempt:
    """The trial's `Checkpoints`."""

    def __init__(
        self,
        files: Store,
        order: tuple[int, int],
        folder: Path,
        interval: float,
        notify: Callable[[str], object],
    ) -> None:
        """`order` is the number of the submission, and of the attempt within it."""
        self.out = folder / "out"
        self.restored: Path | None = None
        self.commit: str | None = None
        self._files = files
        self._submission = f"{order[0]:06d}-"
        self._name = f"{self._submission}{order[1]:09d}"  # later attempts sort later
        self._first = order[1] == 1
        self._folder = folder
        self._interval = interval
        self._notify = notify
        self._saved = time.monotonic()

    def admit(self) -> bool:
        """Count this attempt. False if there have been too many."""
        if self._first:  # most trials have no other, so it leaves no mark
            return True
        self._files.write(f"{self._name}.retry", None)
        own = (it for it in self._files.names() if it.startswith(self._submission))
        return sum(it.endswith(".retry") for it in own) < MOST_ATTEMPTS

    def take_over(self) -> str | None:
        """Fetch the latest checkpoint. Gives the name of a result instead, if there is one."""
        for name in reversed(self._earlier()):
            if name.endswith(".result"):
                self._files.unpack(name, earlier := self._folder / "earlier")
                result = msgspec.json.decode((earlier / RESULT).read_bytes(), type=Result)
                # An error is submitted again only by --retry-errors.
                again = result.status == "error" and not name.startswith(self._submission)
                return None if again else name
            self._files.unpack(name, self._folder)
            self.restored = self._folder / "changes"
            self.commit = (self.restored / "commit").read_text() or None
            break
        return None

    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._interval

    async def save(self, changes: Path, commit: str | None) -> None:
        (changes / "commit").write_text(commit or "")
        paths = {"out": self.out, "changes": changes}
        await asyncio.to_thread(self._files.pack, f"{self._name}.checkpoint", paths)
        self._saved = time.monotonic()

    def failed(self, error: Exception) -> None:
        self._saved = time.monotonic()
        self._notify(f"a checkpoint was not made: {explain(error)}")

    def finish(self, result: Result) -> str:
        self.out.mkdir(parents=True, exist_ok=True)
        (file := self._folder / RESULT).write_bytes(msgspec.json.encode(result))
        self._files.pack(name := f"{self._name}.result", {"out": self.out, RESULT: file})
        for old in self._files.names():
            if old < name and old.endswith(".checkpoint"):
                self._files.remove(old)
        return name

    def _earlier(self) -> list[str]:
        return [it for it in self._files.names() if it < self._name and not it.endswith(".retry")]
