"""Runs batches on many machines. Temporal hands out the trials, and a store holds all data."""

import attrs

from dsh.batch import Batch, Runner
from dsh.budget import parse_seconds
from dsh.core import ConfigError, Host, flag, plugin

__all__ = ["runner_temporal"]


@attrs.frozen
class Config:
    store: str | None = flag("--store", default=None)
    address: str | None = flag("--address", default=None)
    queue: str = flag("--queue", default="dsh")
    heartbeat_timeout: str = flag("--heartbeat-timeout", default="30s")
    checkpoint_every: str = flag("--checkpoint-every", default="10s")


class TemporalRunner:
    def __init__(self, config: Config, trust: bool) -> None:
        self._config = config
        self._trust = trust

    async def run(self, batch: Batch, concurrency: int) -> None:
        from ._client import Submitter
        from ._connect import connect
        from ._store import Store

        config = self._config
        if (patience := parse_seconds(config.heartbeat_timeout)) < 1:
            raise ConfigError("--heartbeat-timeout must be a second or more.")
        store = Store.open(config.store)
        client = await connect(config.address)
        await Submitter(client, store, config.queue, batch, self._trust).run(concurrency, patience)

    async def serve(self, concurrency: int) -> None:
        from ._connect import connect
        from ._store import Store
        from ._worker import serve

        config = self._config
        store, interval = Store.open(config.store), parse_seconds(config.checkpoint_every)
        client = await connect(config.address)
        await serve(client, store, config.queue, concurrency, interval, self._trust)


@plugin(opt_in=True)
def runner_temporal(host: Host, config: Config) -> Runner:
    """Runs a batch's tasks on the workers of a Temporal task queue."""
    return TemporalRunner(config, host.trust.everything)
