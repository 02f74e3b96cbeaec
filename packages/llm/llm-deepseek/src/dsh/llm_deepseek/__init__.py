"""The DeepSeek API, in its Chat Completions dialect and in Anthropic's."""

import os
import time
from contextlib import AbstractAsyncContextManager

import attrs

from dsh.attachments import Attachments
from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.http import Http, Response, bearer
from dsh.llm import Json, ModelInfo, Models, Price, Request
from dsh.wire import Catalog, ChatCodec, Endpoint, ModelConfig, Server, messages_endpoint

_OTHER = ModelInfo(context_window=1_000_000, max_tokens=256_000, images=True)
_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)  # UTC, Monday to Friday; at other times prices are halved
_MESSAGES = "/anthropic"


@attrs.frozen
class Config:
    base_url: str | None = None  # else $DEEPSEEK_BASE_URL, else DeepSeek's own
    api_key_env: str = "DEEPSEEK_API_KEY"
    idle_timeout: float = 300.0
    models: dict[str, ModelConfig] = attrs.field(factory=dict[str, ModelConfig])


def _known(share: float) -> dict[str, ModelInfo]:
    def price(missed: float, output: float, hit: float) -> Price:
        return Price(missed * share, output * share, hit * share, missed * share)

    return {
        "deepseek-flash": ModelInfo(1_000_000, 256_000, True, price(0.30, 1.20, 0.006)),
        "deepseek-v4-pro": ModelInfo(1_000_000, 256_000, False, price(1.32, 3.96, 0.044)),
    }


class _Catalog(Catalog):
    def __init__(self, config: Config, attachments: Attachments | None) -> None:
        super().__init__(_known(1), config.models, _OTHER, attachments)
        self._off_peak = Catalog(_known(0.5), config.models, _OTHER, attachments)

    def info(self, model: str) -> ModelInfo:
        if model.startswith("deepseek-v4-flash") and model not in self.models:  # a former name
            model = "deepseek-flash"
        now = time.gmtime()
        peak = now.tm_wday < 5 and now.tm_hour in _PEAK_HOURS
        return self.models.get(model, _OTHER) if peak else self._off_peak.info(model)


@plugin
def llm_deepseek(
    ctx: Context,
    models: Models,
    http: Http,
    credentials: Credentials,
    attachments: Attachments | None,
    config: Config,
) -> None:
    """The providers `deepseek` and `deepseek-anthropic`."""
    catalog = _Catalog(config, attachments)

    def parameters(request: Request) -> Json:
        choice = request.choice
        fields: Json = {"max_tokens": choice.max_tokens or catalog.info(choice.model).max_tokens}
        if choice.effort == "off":
            return fields | {"thinking": {"type": "disabled"}}
        return fields | {
            "thinking": {"type": "enabled"},
            "reasoning_effort": choice.effort or "high",
        }

    def codec() -> ChatCodec:
        return ChatCodec(parameters, catalog.images, always_reasoning=True)

    def post(url: str, key: str | None, body: bytes) -> AbstractAsyncContextManager[Response]:
        headers = {"authorization": bearer(url, key), "content-type": "application/json"}
        return http.post(url, headers, body, config.idle_timeout)

    given = config.base_url or os.environ.get("DEEPSEEK_BASE_URL") or "https://api.deepseek.com"
    url = given.strip().rstrip("/")
    root = url.removesuffix(_MESSAGES).removesuffix("/v1")
    server = Server(root + _MESSAGES, config.api_key_env, idle_timeout=config.idle_timeout)
    messages = messages_endpoint(server, catalog, http, credentials)
    chat = Endpoint(url, config.api_key_env, catalog, codec, post, credentials)
    main = messages if url.endswith(_MESSAGES) else chat
    models.register(ctx, "deepseek", main, alias="deepseek-official")
    models.register(ctx, "deepseek-anthropic", messages)
