"""The profile `demo`. The model is scripted; loop, tools, sandbox and log are real."""

import contextlib
import tempfile
from pathlib import Path

from dsh.agent import Agent, agent_created
from dsh.core import Context, plugin
from dsh.history import ModelSelected
from dsh.llm import ModelChoice, Models

from ._script import FILES, ScriptedModel

PROFILE = Path(__file__).with_name("profile.yml")


@plugin
def demo(ctx: Context, models: Models) -> None:
    """A scripted model, and a small broken project for it to work on."""
    folder = Path(ctx.enter(tempfile.TemporaryDirectory(prefix="dsh-demo-")))
    for name, text in FILES.items():
        (folder / name).write_text(text)
    ctx.enter(contextlib.chdir(folder))
    models.register(ctx, "demo", ScriptedModel())

    @ctx.on(agent_created)
    async def use_the_script(agent: Agent) -> None:
        agent.session.append(ModelSelected(ModelChoice("demo", "scripted")))
        agent.notify(f"Demo: the model is a fixed script, not an AI. It works in {folder}.")
