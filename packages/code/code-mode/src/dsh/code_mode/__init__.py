"""The runner of scripts. `tool` holds run_code, which most runs never load."""

from collections.abc import AsyncIterator

from dsh.core import plugin
from dsh.scripts import ScriptRunner

from ._monty import Limits, MontyRunner


@plugin
async def code_runtime(config: Limits) -> AsyncIterator[ScriptRunner]:
    """Runs a model's Python in pydantic-monty, which has no files, network or processes."""
    runner = MontyRunner(config)
    yield runner
    await runner.close()
