"""One HTTP client for all plugins. It obeys the usual proxy and CA variables."""

import asyncio
import importlib
import io
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from dsh.core import ConfigError, DshError, plugin, service

if TYPE_CHECKING:
    import aiohttp

CONNECT_SECONDS = 20.0
_PIECE = 1 << 20  # aiohttp warns of a larger body that it cannot send piece by piece
_HEADER = 65_536  # bytes; real sites send longer ones than aiohttp accepts by default


class HttpError(DshError):
    """The exchange broke off, as against ending with a bad status."""

    def __init__(self, message: str, *, connected: bool) -> None:
        super().__init__(message)
        self.connected = connected


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self, limit: int) -> bytes:
        """The body, up to `limit` bytes."""
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])


def bearer(url: str, key: str | None) -> str:
    """The Authorization header for a key. A login in `url` would need that header too."""
    if (address := urlsplit(url)).username is not None:
        raise ConfigError(
            f"the base URL of {address.hostname} holds a login, which cannot be sent "
            "along with a key. Remove one of them."
        )
    return f"Bearer {key}"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`. Every transport asks here."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    address = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    names = (address.netloc.rpartition("@")[2], address.hostname or "")  # with its port, and bare
    if not proxy or any(map(proxy_bypass, names)):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if (kind := proxy.partition("://")[0].lower()) not in ("http", "https"):
        raise ConfigError(
            f"dsh cannot use a {kind} proxy. Set {address.scheme}_proxy to an http:// one, "
            f"or add {address.hostname} to no_proxy."
        )
    return proxy


@asynccontextmanager
async def _exchange(
    request: "AbstractAsyncContextManager[aiohttp.ClientResponse]", idle_seconds: float
) -> AsyncGenerator[Response]:
    import aiohttp

    try:
        async with AsyncExitStack() as stack:
            # aiohttp's clock starts once the body is sent, which a deaf server never allows.
            async with asyncio.timeout(2 * idle_seconds):
                response = await stack.enter_async_context(request)
            yield Response(response.status, response.headers, response.content.iter_any())
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise HttpError(str(error), connected=False) from None
    except TimeoutError:
        raise HttpError(f"nothing came for {idle_seconds:g} s", connected=True) from None
    except aiohttp.ClientPayloadError:
        raise HttpError("the connection was cut", connected=True) from None
    except aiohttp.ClientResponseError as error:  # its text may hold a proxy's password
        raise HttpError(f"{error.status} {error.message}", connected=False) from None
    except aiohttp.ClientError as error:
        raise HttpError(str(error) or type(error).__name__, connected=True) from None


@service("http")
class Http:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    def preload(self) -> None:
        """Do the first request's slow import now. An app that waits for a person has the time."""
        importlib.import_module("aiohttp")

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, idle_seconds: float
    ) -> AsyncGenerator[Response]:
        """Redirects are not followed: they would take a key elsewhere."""
        import aiohttp

        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=1 << 20
            )
        if url not in self._proxies:  # aiohttp's own look-up takes a thread for each request
            self._proxies[url] = proxy_for(url)
        request = self._session.post(
            url,
            data=body if len(body) <= _PIECE else io.BytesIO(body),
            headers=headers,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=idle_seconds),
            proxy=self._proxies[url],
            allow_redirects=False,
        )
        async with _exchange(request, idle_seconds) as response:
            yield response

    @asynccontextmanager
    async def get(
        self,
        url: str,
        headers: Mapping[str, str],
        idle_seconds: float,
        vet: Callable[[str, Sequence[str]], None],
    ) -> AsyncGenerator[Response]:
        """For a URL that is not trusted. Redirects are not followed.

        `vet` gets the host and its addresses (none if only a proxy could know them), and raises
        to refuse. The name is not looked up again, so DNS cannot change its answer afterwards.
        """
        import aiohttp

        from ._pinning import PinnedResolver, look_up, parse_url

        target = parse_url(url)
        host, proxy = target.raw_host or "", proxy_for(str(target))
        if not (addresses := await look_up(host)) and not proxy:
            raise HttpError(f"the name {host} does not resolve", connected=False)
        vet(host, addresses)
        connector = aiohttp.TCPConnector(resolver=None if proxy else PinnedResolver(addresses))
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=idle_seconds)
        async with aiohttp.ClientSession(
            connector=connector, timeout=timeout, max_field_size=_HEADER, max_line_size=_HEADER
        ) as session:
            request = session.get(target, headers=headers, proxy=proxy, allow_redirects=False)
            async with _exchange(request, idle_seconds) as response:
                yield response

    async def close(self) -> None:
        if self._session:
            await self._session.close()


@plugin
async def http() -> AsyncIterator[Http]:
    """A shared HTTP client."""
    client = Http()
    yield client
    await client.close()
