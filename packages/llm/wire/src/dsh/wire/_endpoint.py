"""A provider made of an address, a key, a dialect and a way to post."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from urllib.parse import urlsplit

import attrs

from dsh.core import ConfigError
from dsh.credentials import Credentials
from dsh.http import HttpError, Response
from dsh.llm import Body, ModelError, ModelInfo, Price, Reply, Request, Sink

from ._codec import Codec, Decoder
from ._faults import refusal
from ._sse import EventSplitter

Post = Callable[[str, str | None, bytes], AbstractAsyncContextManager[Response]]
"""Takes the URL, the key and the body. Raises HttpError if the exchange breaks."""


@attrs.frozen(eq=True, repr=False)
class ModelConfig:
    """What a row says of a model. Prices are for a million tokens."""

    context_window: int | None = None
    max_tokens: int | None = None
    images: bool | None = None
    input_price: float | None = None
    output_price: float = 0.0
    cache_read_price: float | None = None
    cache_write_price: float | None = None

    def over(self, base: ModelInfo) -> ModelInfo:
        price = base.price
        if (plain := self.input_price) is not None:
            read, write = (
                plain if it is None else it
                for it in (self.cache_read_price, self.cache_write_price)
            )
            price = Price(plain, self.output_price, read, write)
        return ModelInfo(
            self.context_window or base.context_window,
            self.max_tokens or base.max_tokens,
            base.images if self.images is None else self.images,
            price,
        )


class Catalog:
    """The models that a provider knows, under those that a row describes."""

    def __init__(
        self,
        known: Mapping[str, ModelInfo],
        configured: Mapping[str, ModelConfig],
        other: ModelInfo,
    ) -> None:
        self._other = other
        self.models = dict(known)
        self.models |= {name: it.over(self.info(name)) for name, it in configured.items()}

    def info(self, model: str) -> ModelInfo:
        return self.models.get(model, self._other)


class Endpoint:
    def __init__(
        self,
        base_url: str,
        key_name: str | None,
        catalog: Catalog,
        codec: Codec,
        post: Post,
        credentials: Credentials,
    ) -> None:
        self.key_name = key_name
        self.models = catalog.models
        self.info = catalog.info
        self.encode = codec.encode
        self._url = base_url.strip().rstrip("/") + codec.path
        self._codec = codec
        self._post = post
        self._credentials = credentials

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
        decoder = self._codec.decoder(sink)
        try:
            async with self._post(self._url, self._key(), body.data) as response:
                if response.status != 200:
                    raise refusal(response.status, response.headers, await response.read(1 << 16))
                await self._read(response, decoder)
            return decoder.finish()
        except HttpError as error:
            if decoder.done:
                return decoder.finish()
            if error.connected:
                raise ModelError("stream", f"{self._host}: {error}.") from None
            self.check()
            remedy = "Check the base URL, the network and any proxy."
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
        events = EventSplitter()
        async for chunk in response.chunks:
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
