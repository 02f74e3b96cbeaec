"""Anthropic, and every server that speaks its Messages."""

import os

import attrs

from dsh.attachments import Attachments
from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.http import Http
from dsh.llm import ModelInfo, Models, Price
from dsh.wire import Catalog, Server, messages_endpoint


def _claude(price: Price | None) -> ModelInfo:
    return ModelInfo(1_000_000, 128_000, images=True, price=price)


_KNOWN = {
    "claude-sonnet-5-6": _claude(Price(2, 10, 0.2, 2.5)),
    "claude-opus-5-6": _claude(None),
    "claude-sonnet-5-5": _claude(Price(2, 10, 0.2, 2.5)),
    "claude-opus-5-5": _claude(Price(4, 20, 0.4, 5)),
}
_OTHER_CLAUDE = ModelInfo(200_000, 32_000, images=True)


@attrs.frozen
class Config:
    providers: dict[str, Server] = attrs.field(factory=dict[str, Server])


@plugin
def llm_anthropic(
    ctx: Context,
    models: Models,
    http: Http,
    credentials: Credentials,
    attachments: Attachments | None,
    config: Config,
) -> None:
    """The provider `anthropic`, and others that speak Messages."""
    url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    ready = {"anthropic": Server(url, "ANTHROPIC_API_KEY")}
    for name, server in Server.over(ready, config.providers, apis=("messages",)).items():
        known, other = (_KNOWN, _OTHER_CLAUDE) if name in ready else ({}, ModelInfo())
        catalog = Catalog(known, server.models, other, attachments)
        models.register(ctx, name, messages_endpoint(server, catalog, http, credentials))
