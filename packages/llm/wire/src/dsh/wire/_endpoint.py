"""A provider made of an address, a key, a dialect and a way to post."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from urllib.parse import urlsplit

from dsh.core import ConfigError, check_nesting
from dsh.credentials import Credentials
from dsh.http import HttpError, Response
from dsh.llm import Body, ModelError, Reply, Request, Sink

from ._catalog import Catalog
from ._codec import Codec, Decoder
from ._faults import refusal
from ._sse import EventSplitter

MAX_REPLY_BYTES = 256 * 1024**2  # 384,000 tokens, in an event each, take about half
Post = Callable[[str, str | None, bytes], AbstractAsyncContextManager[Response]]
"""Takes the URL, the key and the body. Raises HttpError if the exchange breaks."""


class Endpoint:
    def __init__(
        self,
        base_url: str,
        key_name: str | None,
        catalog: Catalog,
        codec: Callable[[], Codec],
        post: Post,
        credentials: Credentials,
    ) -> None:
        """`codec` is called when the provider is first used."""
        self.key_name = key_name
        self.models = catalog.models
        self.info = catalog.info
        self.base_url = base_url.strip().rstrip("/")
        self._make_codec = codec
        self._post = post
        self._credentials = credentials

    @cached_property
    def _codec(self) -> Codec:
        return self._make_codec()

    @cached_property
    def _url(self) -> str:
        return self.base_url + self._codec.path

    def encode(self, request: Request) -> Body:
        return self._codec.encode(request)

    def check(self) -> None:
        try:
            address = urlsplit(self._url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError(
                f"{self._url} is not a URL. Write the base URL as https://HOST[/PATH]."
            )
        self._key()

    async def send(self, request: Request, body: Body, sink: Sink) -> Reply:
        decoder = self._codec.decoder(request, sink)
        try:
            async with self._post(self._url, self._key(), body.data) as response:
                if response.status != 200:
                    raise refusal(response.status, response.headers, await response.read(1 << 16))
                await self._read(response, decoder)
            return _storable(decoder.finish())
        except HttpError as error:
            if decoder.done:
                return _storable(decoder.finish())
            if error.connected:
                raise ModelError("stream", f"{self._host}: {error}.") from None
            self.check()
            remedy = (
                "If a private authority signed it, name that one's file in SSL_CERT_FILE."
                if "CERTIFICATE_VERIFY_FAILED" in str(error)
                else "Check the base URL, the network and any proxy."
            )
            raise ModelError(
                "unreachable", f"cannot reach {self._host}: {error}. {remedy}"
            ) from None
        except ModelError as error:
            key = self._key()
            text = str(error).replace(key, "[key]") if key and len(key) > 7 else str(error)
            where = f" ({self.key_name})" if error.kind == "auth" and self.key_name else ""
            raise ModelError(
                error.kind, f"{self._host}{where}: {text}", error.retry_after, error.window
            ) from None

    @property
    def _host(self) -> str:
        return urlsplit(self._url).netloc.rpartition("@")[2]

    def _key(self) -> str | None:
        return self._credentials.require(self.key_name) if self.key_name else None

    async def _read(self, response: Response, decoder: Decoder) -> None:
        events, left = EventSplitter(), MAX_REPLY_BYTES
        async for chunk in response.chunks:
            if (left := left - len(chunk)) < 0:
                raise ModelError(
                    "invalid", f"the reply is over {MAX_REPLY_BYTES >> 20} MiB. Check the server."
                )
            decoder.feed(events.feed(chunk))
            if decoder.done:
                # Reading to the end lets the connection be used again.
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.2):
                        await response.read(1 << 16)
                return
        decoder.feed(events.rest())
        kind = response.headers.get("content-type", "event-stream")
        if not decoder.done and "html" in kind:
            raise ModelError("invalid", "it answered with a web page. Check the base URL.")


def _storable(reply: Reply) -> Reply:
    """A provider's own data goes into the log and every later request, so it must encode."""
    holders = (reply.message, *reply.message.content)
    if opaque := [data for it in holders if (data := getattr(it, "opaque", None))]:
        try:
            check_nesting(opaque)
        except ValueError as error:
            raise ModelError(
                "stream", f"the reply holds data that cannot be kept: {error}."
            ) from None
    return reply
