"""Git in one repository, with the parent's rights and no hooks."""

import os
import posixpath
from collections.abc import Mapping
from typing import Self

from dsh.core import DshError
from dsh.subprocess import Command, Finished, Subprocess

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false")
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "dsh"), ("EMAIL", "dsh@localhost"))
}


class Git:
    def __init__(self, processes: Subprocess, folder: str, env: Mapping[str, str] = {}) -> None:
        self._processes = processes
        self._folder = folder
        self._env = env

    def with_index(self, path: str) -> Self:
        return type(self)(self._processes, self._folder, {"GIT_INDEX_FILE": path})

    def within(self, folder: str) -> Self:
        return type(self)(self._processes, posixpath.join(self._folder, folder))

    async def attempt(self, *arguments: str, stdin: bytes | None = None) -> Finished:
        settings = [word for it in _SETTINGS for word in ("-c", it)]
        argv = ["git", "-C", self._folder, *settings, *arguments]
        return await self._processes.run(Command(argv, env={**_IDENTITY, **self._env}), stdin)

    async def __call__(self, *arguments: str) -> str:
        done = await self.attempt(*arguments)
        if done.code:
            why = done.stderr.decode(errors="backslashreplace").strip()[-1000:]
            raise DshError(f"git {arguments[0]} failed: {why}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    async def revision(self, name: str) -> str:
        """Empty if there is none of that name."""
        return (await self.attempt("rev-parse", "-q", "--verify", name)).stdout.decode().strip()

    async def commit(self, tree: str, parent: str, message: str) -> str:
        parents = ("-p", parent) if parent else ()
        return await self("commit-tree", "--no-gpg-sign", tree, *parents, "-m", message)

    async def program(self, *argv: str) -> None:
        """Run another program where git runs. Its failure shows in what git does next."""
        await self._processes.run(Command(argv))
