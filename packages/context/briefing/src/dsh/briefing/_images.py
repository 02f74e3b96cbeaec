"""Images for the model: from the workspace by a tool, or from the user with a task."""

import asyncio
import os
from pathlib import Path

import attrs

from dsh.agent import Agent, Input, Stop, agent_created, agent_pre_step
from dsh.attachments import MAX_BYTES, Attachments
from dsh.core import ConfigError, Context, DshError, Live, Next, flag, plugin
from dsh.fs import FileSystem
from dsh.llm import Image, Models, Text
from dsh.tools import ToolCall, ToolError, ToolResult, Tools


@attrs.frozen
class Config:
    attach: tuple[Path, ...] = flag(
        "--image", default=(), multiple=True, type=Path, metavar="FILE", help="Attach an image."
    )


@plugin
def images(
    ctx: Context,
    tools: Tools,
    models: Models,
    attachments: Attachments,
    fs: Live[FileSystem],
    config: Config,
) -> None:
    """The tool `read_image`, and `--image`."""

    def blindness(agent: Agent) -> str | None:
        if models.info(agent.ctx, agent.model).images:
            return None
        return (
            f"{agent.model} cannot see images. The user can choose another model or, if this one "
            "can, set `images: true` for it in its provider's row."
        )

    @tools.register(ctx, read_only=True, kind="read")
    async def read_image(call: ToolCall, file_path: str) -> ToolResult:
        """Look at a PNG, JPEG, GIF or WebP file."""
        if why := blindness(call.agent):
            raise ToolError(why)
        data = await fs.get(call.agent.ctx).read(file_path, size=MAX_BYTES + 1)
        image = await asyncio.to_thread(attachments.store, data, os.path.basename(file_path))
        return ToolResult.of([Text(f"The image {file_path}:"), image])

    @ctx.on(agent_created)
    async def apply_flag(agent: Agent) -> None:
        if config.attach and agent.first:
            if why := blindness(agent):
                raise ConfigError(why)
            agent.inject([_load(attachments, path) for path in config.attach], source="user")

    @ctx.on(agent_pre_step)
    async def warn(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        sent = any(isinstance(part, Image) for it in messages for part in it.content)
        if sent and (why := blindness(agent)):
            agent.notify(f"The image is not sent: {why}", warning=True)
        return await next(messages)


def _load(attachments: Attachments, path: Path) -> Image:
    try:
        with path.open("rb") as file:
            return attachments.store(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    except DshError as error:
        raise ConfigError(str(error)) from None
