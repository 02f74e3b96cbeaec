"""Runs a batch in this process."""

import asyncio
from collections.abc import Iterator

from dsh.batch import Batch, Bench, Runner, Trial, cache_folder, remove_tree
from dsh.core import ConfigError, Host, plugin


class EmbeddedRunner:
    def __init__(self, trust: bool) -> None:
        self._trust = trust

    async def run(self, batch: Batch, concurrency: int) -> None:
        folder = cache_folder(batch.plan.id)

        async def work(bench: Bench, trials: Iterator[Trial]) -> None:
            for trial in trials:
                batch.record(await bench.run(trial, batch.folder_of(trial)))
                await bench.clear(trial)

        try:
            async with (
                batch.sources(folder / "sources", self._trust) as sources,
                Bench(batch.plan, folder, sources, batch.notify, self._trust) as bench,
            ):
                batch.begin()
                trials = batch.pending()
                async with asyncio.TaskGroup() as group:
                    for _ in range(concurrency):
                        group.create_task(work(bench, trials))
        finally:
            if not (batch.begun and any(batch.pending())):
                remove_tree(folder)

    async def serve(self, concurrency: int) -> None:
        raise ConfigError("the embedded runner has no workers. Use --engine temporal.")


@plugin
def runner_embedded(host: Host) -> Runner:
    """Runs a batch's tasks as agents in this process."""
    return EmbeddedRunner(host.trust.everything)
