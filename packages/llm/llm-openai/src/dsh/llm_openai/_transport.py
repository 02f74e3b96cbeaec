"""Posts ready-made bytes through the openai SDK, which is imported only when first used."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from dsh.http import CONNECT_SECONDS, HttpError, Response, bearer, proxy_for

if TYPE_CHECKING:
    import openai


class SdkTransport:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._client: openai.AsyncOpenAI | None = None

    @asynccontextmanager
    async def post(self, url: str, key: str | None, body: bytes) -> AsyncGenerator[Response]:
        import httpx2
        import openai

        # All is explicit, or the SDK would send OpenAI's variables to every other server.
        self._client = self._client or openai.AsyncOpenAI(
            api_key="unused",
            base_url=url,
            max_retries=0,
            timeout=httpx2.Timeout(self._idle_seconds, connect=CONNECT_SECONDS),
            # Left to itself, httpx2 fails on a SOCKS proxy that this URL would not even use.
            http_client=httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(
                    proxy=proxy_for(url), limits=httpx2.Limits(max_connections=None)
                )
            ),
        )
        headers = dict.fromkeys(self._client.default_headers, openai.omit) | {
            "Authorization": bearer(url, key) if key else openai.omit,
            "Content-Type": "application/json",
        }
        try:
            try:
                response = await self._client.post(
                    url,
                    cast_to=httpx2.Response,
                    content=body,
                    options={"headers": headers},
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                )
            except openai.APIStatusError as error:
                raw = error.response
            else:
                raw = response if isinstance(response, httpx2.Response) else response.response
            try:
                yield Response(raw.status_code, raw.headers, raw.aiter_bytes())
            finally:
                await raw.aclose()
        except (openai.APIConnectionError, httpx2.RequestError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIError) else error
            if isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout):
                text = f"nothing came for {self._idle_seconds:g} s"
                raise HttpError(text, connected=True) from None
            unreached = (
                httpx2.ConnectError,
                httpx2.ConnectTimeout,
                httpx2.ProxyError,
                httpx2.UnsupportedProtocol,
            )
            text = str(cause) or type(cause).__name__
            raise HttpError(text, connected=not isinstance(cause, unreached)) from None

    async def close(self) -> None:
        if self._client:
            await self._client.close()
