"""The connection. Its namespace, TLS and API key come from Temporal's own variables and file."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from dsh.core import ConfigError, DshError

_CONNECT_SECONDS = 15


async def connect(address: str | None) -> Client:
    try:
        options: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except RuntimeError as error:
        raise ConfigError(f"cannot read Temporal's settings: {error}") from None
    address = options["target_host"] = address or options.get("target_host") or "localhost:7233"
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await Client.connect(**options)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise ConfigError(
            f"cannot reach Temporal at {address}. Start it with `temporal server start-dev`, or "
            f"give --address HOST:PORT. ({str(error)[:300] or 'no answer'})"
        ) from None


@contextmanager
def reported() -> Generator[None]:
    try:
        yield
    except RPCError as error:
        raise DshError(f"Temporal failed: {error.message}. The same command goes on.") from None
