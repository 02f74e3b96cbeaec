"""OpenAI, and every server that speaks its Chat Completions."""

import os

import attrs

from dsh.attachments import Attachments
from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.llm import Json, ModelInfo, Models, Request
from dsh.wire import Catalog, ChatCodec, Endpoint, ModelConfig

from ._transport import SdkTransport


@attrs.frozen
class Server:
    base_url: str
    api_key_env: str | None = None
    max_tokens_field: str = "max_tokens"
    idle_timeout: float = 300.0
    models: dict[str, ModelConfig] = attrs.field(factory=dict[str, ModelConfig])


@attrs.frozen
class Config:
    providers: dict[str, Server] = attrs.field(factory=dict[str, Server])


def _ready_made() -> dict[str, Server]:
    openai = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    return {
        "openai": Server(openai, "OPENAI_API_KEY", "max_completion_tokens"),
        "ollama": Server("http://127.0.0.1:11434/v1"),
        "vllm": Server("http://127.0.0.1:8000/v1"),
        "llama.cpp": Server("http://127.0.0.1:8080/v1"),
    }


def _codec(server: Server, catalog: Catalog, attachments: Attachments | None) -> ChatCodec:
    def parameters(request: Request) -> Json:
        choice, fields = request.choice, Json()
        if choice.max_tokens:
            fields[server.max_tokens_field] = choice.max_tokens
        if choice.effort:
            fields["reasoning_effort"] = {"off": "none", "max": "high"}.get(
                choice.effort, choice.effort
            )
        return fields

    return ChatCodec(parameters, lambda model: attachments if catalog.info(model).images else None)


@plugin
def llm_openai(
    ctx: Context,
    models: Models,
    credentials: Credentials,
    attachments: Attachments | None,
    config: Config,
) -> None:
    """Providers for OpenAI and compatible servers."""
    for name, server in (_ready_made() | config.providers).items():
        transport = SdkTransport(server.idle_timeout)
        ctx.defer(transport.close, f"client of {name}")
        catalog = Catalog({}, server.models, ModelInfo())
        codec = _codec(server, catalog, attachments)
        endpoint = Endpoint(
            server.base_url, server.api_key_env, catalog, codec, transport.post, credentials
        )
        models.register(ctx, name, endpoint)
