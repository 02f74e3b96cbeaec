"""What one `dsh batch` asks of the workers, as it lies in the store. Calls block."""

import os
from collections.abc import Iterable
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from dsh.batch import FORMAT, Plan, Trial, variant_files
from dsh.core import DshError

from ._store import Store

_CHUNK = 50  # trials in one file


class Submission:
    def __init__(self, store: Store, batch_id: str, number: int) -> None:
        if not batch_id.isalnum():
            raise DshError(f"{batch_id!r} is not the id of a batch.")
        self.number = number
        self.batch = store / batch_id
        self.sources = self.batch / "sources"
        self._own = self.batch / "submissions" / f"{number:d}"
        self._chunk = lru_cache(32)(self._read_chunk)

    @classmethod
    def next(cls, store: Store, batch_id: str) -> "Submission":
        known = (store / batch_id / "submissions").names()
        return cls(store, batch_id, max(map(int, known), default=0) + 1)

    def write(self, plan: Plan, trials: Iterable[Trial]) -> int:
        """Gives the number of trials. Patches go as they are, so `${VAR}` is read on the worker."""
        files = [file for it in plan.variants for file in variant_files(it.patches)]
        top = os.path.commonpath([it.parent for it in files]) if files else ""
        self._own.pack("variants.tar", {os.path.relpath(it, top): it for it in files})
        variants = tuple(
            replace(it, patches=tuple(os.path.relpath(patch, top) for patch in it.patches))
            for it in plan.variants
        )
        self._own.write("plan.json", replace(plan, variants=variants))
        remaining, total = iter(trials), 0
        for at in count():
            if not (chunk := list(islice(remaining, _CHUNK))):
                break
            self._own.write(f"trials-{at}.json", chunk)
            total += len(chunk)
        return total

    def plan(self, folder: Path) -> Plan:
        """With its patches put in `folder`."""
        if "plan.json" not in self._own.names():
            raise DshError("the batch is not in this store. Give the --store that `dsh batch` has.")
        if self._own.read("plan.json", dict[str, object])["version"] != FORMAT:
            raise DshError("the batch is from another version of dsh. Use the same everywhere.")
        plan = self._own.read("plan.json", Plan)
        self._own.unpack("variants.tar", folder)
        variants = tuple(
            replace(it, patches=tuple(str(folder / patch) for patch in it.patches))
            for it in plan.variants
        )
        return replace(plan, variants=variants)

    def trial(self, index: int) -> Trial:
        return self._chunk(index // _CHUNK)[index % _CHUNK]

    def files_of(self, trial: Trial) -> Store:
        return self.batch / "trials" / trial.short_key

    def _read_chunk(self, at: int) -> list[Trial]:
        return self._own.read(f"trials-{at:d}.json", list[Trial])
