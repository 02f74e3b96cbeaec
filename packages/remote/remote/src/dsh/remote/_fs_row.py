"""The two plugins of the row `fs-remote`."""

from dsh.agent import agent_created
from dsh.core import ConfigError, Context, DshError, plugin
from dsh.fs import FileSystem

from ._files import RemoteFileSystem
from ._remote import Remote


@plugin
def files(remote: Remote) -> FileSystem:
    """Files on the remote machine."""
    return RemoteFileSystem(remote)


@plugin
def required(ctx: Context) -> None:
    """Starts no session without the remote machine, since its model would have no tools."""

    @ctx.on(agent_created)
    async def check() -> None:
        try:
            ctx.require(Remote)
        except DshError as error:
            raise ConfigError(str(error)) from None
