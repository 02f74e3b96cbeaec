"""The DeepSeek API, in its Chat Completions dialect."""

import os
from contextlib import AbstractAsyncContextManager

import attrs

from dsh.attachments import Attachments
from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.http import Http, Response
from dsh.llm import Json, ModelInfo, Models, Request
from dsh.wire import Catalog, ChatCodec, Endpoint, ModelConfig

_FLASH = ModelInfo(context_window=1_000_000, max_tokens=256_000, images=True)
_KNOWN = {"deepseek-flash": _FLASH, "deepseek-v4-pro": ModelInfo(1_000_000, 256_000)}


@attrs.frozen
class Config:
    base_url: str | None = None  # else $DEEPSEEK_BASE_URL, else DeepSeek's own
    api_key_env: str = "DEEPSEEK_API_KEY"
    idle_timeout: float = 300.0
    models: dict[str, ModelConfig] = attrs.field(factory=dict[str, ModelConfig])


@plugin
def llm_deepseek(
    ctx: Context,
    models: Models,
    http: Http,
    credentials: Credentials,
    attachments: Attachments | None,
    config: Config,
) -> None:
    """The provider `deepseek`."""
    catalog = Catalog(_KNOWN, config.models, _FLASH)

    def parameters(request: Request) -> Json:
        choice = request.choice
        fields: Json = {"max_tokens": choice.max_tokens or catalog.info(choice.model).max_tokens}
        if choice.effort == "off":
            return fields | {"thinking": {"type": "disabled"}}
        return fields | {
            "thinking": {"type": "enabled"},
            "reasoning_effort": choice.effort or "high",
        }

    def images(model: str) -> Attachments | None:
        return attachments if catalog.info(model).images else None

    def post(url: str, key: str | None, body: bytes) -> AbstractAsyncContextManager[Response]:
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        return http.post(url, headers, body, config.idle_timeout)

    codec = ChatCodec(parameters, images, always_reasoning=True)
    url = config.base_url or os.environ.get("DEEPSEEK_BASE_URL") or "https://api.deepseek.com"
    models.register(
        ctx, "deepseek", Endpoint(url, config.api_key_env, catalog, codec, post, credentials)
    )
