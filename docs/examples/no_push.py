import attrs

from dsh.core import Context, Next, plugin
from dsh.tools import ToolCall, ToolError, tools_pre_execute


@attrs.frozen
class Config:
    phrases: tuple[str, ...] = ("git push",)


@plugin
def no_push(ctx: Context, config: Config) -> None:
    """Reminds the model that pushing is the user's job."""

    @ctx.on(tools_pre_execute)
    async def check(next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
        for phrase in config.phrases:
            if call.name == "bash" and phrase in call.arguments["command"]:
                raise ToolError(f"`{phrase}` is for the user to run. Say that it is ready.")
        return await next(call)
