"""Finds what commands and the user have changed. Servers rely on their client to watch files."""

import os
import time
from itertools import pairwise

from dsh.core import DshError
from dsh.fs import FileSystem, Stat
from dsh.subprocess import Command, Subprocess

CREATED, CHANGED, DELETED = 1, 2, 3
_SKIPPED = ("(", "-name", ".?*", "-o", "-name", "node_modules", "-o", "-name", "target", ")")
_MAX_COMPARED = 100


class Changes:
    def __init__(self, root: str, extensions: list[str]) -> None:
        self._root = root
        self._names = [word for it in extensions for word in ("-o", "-name", f"*{it}")][1:]
        self._known: set[str] | None = None
        self._told: dict[str, Stat | None] = {}
        self._looked = time.time()

    async def since_last(self, fs: FileSystem, subprocess: Subprocess) -> dict[str, int]:
        """By `find`, which works in every world. It names a recently changed file twice."""
        now = time.time()
        minutes = int(now - self._looked) // 60 + 2
        wanted = (
            "-type",
            "f",
            "(",
            *self._names,
            ")",
            "-print0",
            "-cmin",
            f"-{minutes}",
            "-print0",
        )
        argv = ["find", ".", *_SKIPPED, "-prune", "-o", *wanted]
        try:
            listing = (await subprocess.run(Command(argv, self._root, sandboxed=False))).stdout
        except DshError:
            return {}
        names = os.fsdecode(listing).split("\0")[:-1]
        found = set(names)
        known, self._known, self._looked = self._known, found, now
        recent = [name for name, following in pairwise(names) if name == following]
        told = self._told
        if len(recent) <= _MAX_COMPARED:
            self._told = {name: await _stat(fs, self._root + name[1:]) for name in recent}
            recent = [name for name in recent if self._told[name] != told.get(name)]
        if known is None:
            return {}
        kinds = dict.fromkeys(recent, CHANGED) | dict.fromkeys(found - known, CREATED)
        kinds |= dict.fromkeys(known - found, DELETED)
        return {self._root + name[1:]: kind for name, kind in kinds.items()}


async def _stat(fs: FileSystem, path: str) -> Stat | None:
    return None if fs.hides(path) else await fs.stat(path)
