"""Wire dialects, each written once, and the provider that joins one to an address.

Chat Completions is the default. The other two are imported when a model first needs them.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from dsh.credentials import Credentials
from dsh.http import Http, Response
from dsh.llm import ModelChoice

from ._catalog import Catalog, ModelConfig, Server
from ._chat_request import ChatCodec
from ._codec import Codec, Decoder, Images
from ._endpoint import Endpoint, Post

__all__ = [
    "Catalog",
    "ChatCodec",
    "Codec",
    "Decoder",
    "Endpoint",
    "Images",
    "ModelConfig",
    "Post",
    "Server",
    "messages_endpoint",
    "responses_codec",
]


def messages_endpoint(
    server: Server, catalog: Catalog, http: Http, credentials: Credentials
) -> Endpoint:
    """A provider that speaks Anthropic Messages."""

    def codec() -> Codec:
        from ._messages_request import MessagesCodec

        return MessagesCodec(lambda model: catalog.info(model).max_tokens, catalog.images)

    def post(url: str, key: str | None, body: bytes) -> AbstractAsyncContextManager[Response]:
        headers = {"anthropic-version": "2023-06-01", "content-type": "application/json"}
        signed = headers | {"x-api-key": key} if key else headers
        return http.post(url, signed, body, server.idle_timeout)

    root = server.base_url.strip().rstrip("/").removesuffix("/v1")
    return Endpoint(root, server.api_key_env, catalog, codec, post, credentials)


def responses_codec(effort: Callable[[ModelChoice], str | None], images: Images) -> Codec:
    """OpenAI Responses. `effort` gives the server's word for a choice's effort."""
    from ._responses_request import ResponsesCodec

    return ResponsesCodec(effort, images)
