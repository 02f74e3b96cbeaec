"""The `remote` service: a machine, and a link to it that is made again when it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from dsh.core import DshError, service
from dsh.workplace import World, current_workplace

from ._link import Channel, Link, Unreachable
from ._payload import launch_command, payload

_CONNECT = 60.0


@service("remote")
class Remote:
    """A provider yields one from `async with Remote(...)`, which makes the first connection.

    `run` starts a shell command there. With `as_text`, the helper prints lines of base64, for the
    channel to decode. Without `workspace`, a session's folder has the same path there as here.
    """

    def __init__(
        self,
        world: World,
        run: Callable[[str], Awaitable[Channel]],
        *,
        workspace: str | None,
        env: Mapping[str, str],
        python: str = "python3",
        as_text: bool = False,
    ) -> None:
        self.world = world
        self.env = env
        self.home = self.temp = self.platform = ""
        self.resolved: dict[str, str] = {}  # workspaces, with their links followed
        self._run = run
        self._workspace = workspace
        self._python = python
        self._as_text = as_text
        self._link: Link | None = None
        self._connecting = asyncio.Lock()
        self._closed = False

    async def __aenter__(self) -> "Remote":
        await self.link()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._link:
            await self._link.close()

    @property
    def workspace(self) -> str:
        place = current_workplace()
        spelt = self._workspace or (place.cwd if place else self.home)
        return self.resolved.get(spelt, spelt)

    async def link(self) -> Link:
        """Raises Unreachable."""
        async with self._connecting:
            if self._closed:
                raise Unreachable(f"{self.world.name} is no longer this session's machine.")
            if self._link is None or self._link.lost:
                self._link = await self._connect()
            return self._link

    async def _connect(self) -> Link:
        channel = link = None
        try:
            async with asyncio.timeout(_CONNECT):
                channel = await self._run(launch_command(self._python))
                await (link := Link(channel, self.world.name)).open(payload(self._as_text))
                facts = await link.ask("hello", self._workspace, self.world.disposable)
        except BaseException as error:
            if link:
                await link.close()
            said = " ".join((await channel.close()).split())[-500:] if channel else ""
            if not isinstance(error, Exception):
                raise
            why = f"no answer in {_CONNECT:g} s" if isinstance(error, TimeoutError) else str(error)
            if isinstance(error, EOFError | BrokenPipeError):
                why = f"dsh's helper did not start ({said}). It needs bash, and Python 3.9 or newer"
            elif not isinstance(error, DshError | OSError):
                why = f"{type(error).__name__}: {error}"
            raise Unreachable(f"cannot use {self.world.name}: {why.rstrip('.')}.") from None
        self.home, self.temp, self.platform = facts["home"], facts["temp"], facts["platform"]
        self._workspace = facts["workspace"]
        return link
