"""The app of the profile `web`: one page, one socket for what it shows, and an API for actions."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import attrs

from dsh.core import App, Context, Tree, flag, plugin
from dsh.web import Web

from ._access import Access, Keys
from ._api import Api, Runs
from ._browser import open_browser
from ._server import Server


@attrs.frozen
class Config:
    host: str = flag("--host", default="127.0.0.1", help="The address to listen on.")
    port: int = flag("--port", default=3080, type=int, help="The port; 0 takes a free one.")
    trusted_hosts: tuple[str, ...] = flag(
        "--trusted-host",
        default=(),
        multiple=True,
        metavar="NAME[:PORT]",
        help="Another name that browsers reach this server by, as through a tunnel.",
    )
    no_open: bool = flag("--no-open", default=False, is_flag=True, help="Do not open a browser.")


class WebApp:
    def __init__(self, ctx: Context, url: str, keys: Keys, config: Config) -> None:
        self._url = url
        self._keys = keys
        self._config = config
        self._announced = ctx.keep("announced", set[str])

    async def run(self) -> int:
        if self._url not in self._announced:
            self._announced.add(self._url)
            print(f"dsh web: {self._url}/?token={self._keys.token}", flush=True)
            if not self._config.no_open:
                # Any process can read a command line, so the browser gets a ticket, not the token.
                open_browser(f"{self._url}/?token={self._keys.issue_ticket()}")
        return await asyncio.Future[int]()


@plugin
async def web_server(ctx: Context, web: Web, tree: Tree, config: Config) -> AsyncIterator[App]:
    """Serves dsh to a browser: chat, trajectories, plugins and settings."""
    keys = ctx.keep("keys", Keys)
    taken = ctx.keep("ports", dict[int, int])  # so that tabs find a reloaded server of --port 0
    access = Access(keys, config.host, config.trusted_hosts)
    web.assets(ctx, Path(__file__).with_name("static"))
    server = Server(web, tree, access, Api(web, ctx.keep("runs", Runs)))
    ctx.defer(server.close, "web server")
    port = taken[config.port] = await server.listen(
        config.host, taken.get(config.port, config.port)
    )
    yield WebApp(ctx, access.listening_on(port), keys, config)
