"""Finds what commands and the user have changed. Servers rely on their client to watch files."""

import os
from itertools import pairwise

from dsh.core import DshError
from dsh.fs import FileSystem, Stat
from dsh.subprocess import Command, Subprocess

CREATED, CHANGED, DELETED = 1, 2, 3
_SKIPPED = ("(", "-name", ".?*", "-o", "-name", "node_modules", "-o", "-name", "target", ")")
_DATED = 'date -u "+%Y-%m-%d %H:%M:%S UTC" && exec "$@"'
_MAX_COMPARED = 100


class Changes:
    def __init__(self, root: str, extensions: list[str]) -> None:
        self._root = root
        self._names = [word for it in extensions for word in ("-o", "-name", f"*{it}")][1:]
        self._known: set[str] | None = None
        self._told: dict[str, Stat | None] = {}
        self._looked: str | None = None  # by that world's clock, to the second

    async def since_last(self, fs: FileSystem, subprocess: Subprocess) -> dict[str, int]:
        """By `find`, which works in every world. It names a recently changed file twice."""
        again = ("-newerct", self._looked, "-print0") if self._looked else ()
        wanted = ("-type", "f", "(", *self._names, ")", "-print0", *again)
        argv = ["sh", "-c", _DATED, "sh", "find", ".", *_SKIPPED, "-prune", "-o", *wanted]
        try:
            output = (await subprocess.run(Command(argv, self._root, sandboxed=False))).stdout
        except DshError:
            return {}
        self._looked, _, listing = os.fsdecode(output).partition("\n")
        names = listing.split("\0")[:-1]
        known, found = self._known, set(names)
        self._known = found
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
