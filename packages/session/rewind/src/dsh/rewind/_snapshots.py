"""Snapshots for agents: which store, what it may hold, and what the log says of it."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from dsh.agent import Agent
from dsh.core import DshError, Home
from dsh.fs import FileSystem, inside

from ._store import Store, open_store
from ._values import SnapshotTaken

T = TypeVar("T")


class Snapshots:
    def __init__(self, home: Home) -> None:
        self._home = home

    async def use(self, agent: Agent, work: Callable[[Store, Callable[[str], bool]], T]) -> T:
        """Call `work`, in a thread, with the workspace's store and a test for what stays out."""
        fs, home = agent.ctx.get(FileSystem), str(self._home.path)
        if fs and not fs.world.local:
            raise DshError(f"the files are on {fs.world.name}.")
        name = hashlib.sha256(os.fsencode(agent.cwd)).hexdigest()[:32]
        path = self._home.folder("snapshots") / f"{name}.sqlite"

        def hides(real: str) -> bool:
            return inside(real, home) or bool(fs and fs.hides(real))

        def run() -> T:
            with open_store(path) as store:
                return work(store, hides)

        # With no workplace bound, secrets stay out whatever the call's own permission is.
        return await asyncio.get_running_loop().run_in_executor(None, run)

    async def take_for_turn(self, agent: Agent) -> None:
        """A failure is logged and told once. It does not stop the work."""

        def save(store: Store, hides: Callable[[str], bool]) -> str:
            store.prune()
            return store.save(agent.id, agent.cwd, hides, ())[0]

        turn, last = agent.progress.turn, agent.session.latest(SnapshotTaken)
        try:
            agent.session.append(SnapshotTaken(turn, agent.cwd, await self.use(agent, save)))
        except DshError as error:
            agent.session.append(SnapshotTaken(turn, agent.cwd, problem=str(error)))
            if last is None or last.problem != str(error):
                agent.notify(f"Rewind will not restore files, because {error}")

    async def forget(self, session_id: str) -> None:
        def run() -> None:
            for path in (self._home.path / "snapshots").glob("*.sqlite"):
                # One that is damaged is reported when its workspace needs it.
                with suppress(DshError), open_store(path) as store:
                    store.forget(session_id)

        await asyncio.to_thread(run)
