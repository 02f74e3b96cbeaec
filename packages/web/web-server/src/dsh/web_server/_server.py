"""The routes. The page and its files hold no data; all else needs the token."""

import errno
import os
from pathlib import Path

from aiohttp import web as http
from aiohttp.typedefs import Handler

from dsh.core import ConfigError, Tree
from dsh.web import Markup, Web

from ._access import HEADERS, Access, bearer, unauthorized
from ._api import Api
from ._assets import Assets
from ._frame import Frames
from ._socket import Sockets

_SHELL = Path(__file__).with_name("templates") / "shell.html"


class Server:
    def __init__(self, web: Web, tree: Tree, access: Access, api: Api) -> None:
        self._access = access
        self._assets = Assets(web)
        self._sockets = Sockets(web, Frames(web, tree, self._assets))

        @http.middleware
        async def guard(request: http.Request, handler: Handler) -> http.StreamResponse:
            access.check_source(request)
            if request.match_info.route.name not in ("page", "asset", "login"):
                access.check_token(request)
            return await handler(request)

        app = http.Application(middlewares=[guard])
        app.on_response_prepare.append(_protect)
        app.router.add_post("/api/login", self._login, name="login")
        app.router.add_get("/api/socket", self._sockets.serve)
        app.router.add_post("/api/{action}", api.serve)
        app.router.add_get("/static/{row}/{file}", self._assets.serve, name="asset")
        app.router.add_get("/{path:(?!api/|static/).*}", self._page, name="page")
        self._runner = http.AppRunner(
            app, access_log=None, shutdown_timeout=0.2, auto_decompress=False
        )

    async def listen(self, host: str, port: int) -> int:
        if not 0 <= port <= 65535:
            raise ConfigError(f"{port} is not a port. Give --port a number up to 65535.")
        await self._runner.setup()
        try:
            await http.TCPSite(self._runner, host, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            remedy = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
            raise ConfigError(
                f"cannot listen on {host}:{port}: {reason}. Choose another with {remedy}."
            ) from None
        return self._runner.addresses[0][1]

    async def close(self) -> None:
        await self._sockets.close()
        await self._runner.cleanup()

    async def _page(self, _: http.Request) -> http.Response:
        page = Markup(_SHELL.read_text("utf-8")).format(links=self._assets.links())
        return http.Response(text=page, content_type="text/html")

    async def _login(self, request: http.Request) -> http.Response:
        if not self._access.keys.redeem(bearer(request)):
            raise unauthorized()
        return http.json_response({"token": self._access.keys.token})


async def _protect(_: http.Request, response: http.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
