"""OpenAI, and every server that speaks its Chat Completions or its Responses."""

from functools import partial

import attrs

from dsh.attachments import Attachments
from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.llm import Body, Json, ModelError, Models, Reply, Request, Sink
from dsh.wire import Catalog, ChatCodec, Codec, Endpoint, Server, responses_codec

from ._servers import QUIRKS, Quirks, ready_made
from ._transport import SdkTransport

_MOST_CHARACTERS_A_TOKEN = 7  # on average over a prompt; about 4 is usual


@attrs.frozen
class Config:
    providers: dict[str, Server] = attrs.field(factory=dict[str, Server])


class _CuttingEndpoint(Endpoint):
    """Turns a prompt that was cut without a word into an overflow, so that it is compacted."""

    async def send(self, request: Request, body: Body, sink: Sink) -> Reply:
        reply = await super().send(request, body, sink)
        texts = (request.system, *(it.text for it in request.messages), *map(str, request.tools))
        least = sum(len(" ".join(text.split())) for text in texts) // _MOST_CHARACTERS_A_TOKEN
        if 0 < (read := reply.usage.prompt_tokens) < least:
            raise ModelError(
                "overflow",
                f"the server read only {read:,} tokens of a longer prompt. Start it with a larger "
                "OLLAMA_CONTEXT_LENGTH, and give the model that context_window.",
            )
        return reply


def _codec(server: Server, quirks: Quirks, catalog: Catalog) -> Codec:
    def parameters(request: Request) -> Json:
        most = request.choice.max_tokens
        limit = {server.max_tokens_field or "max_tokens": most} if most else {}
        return limit | quirks.fields(request.choice)

    # Many servers that stand in for OpenAI's have no Responses.
    if server.api == "responses" or (not server.api and "api.openai.com/" in server.base_url):
        return responses_codec(quirks.effort, catalog.images)
    return ChatCodec(parameters, catalog.images, unsigned_call=quirks.unsigned_call)


@plugin
def llm_openai(
    ctx: Context,
    models: Models,
    credentials: Credentials,
    attachments: Attachments | None,
    config: Config,
) -> None:
    """Providers for OpenAI, Gemini, OpenRouter, local servers and compatible endpoints."""
    for name, server in Server.over(ready_made(), config.providers, ("chat", "responses")).items():
        transport, quirks = SdkTransport(server.idle_timeout), QUIRKS.get(name, Quirks())
        ctx.defer(transport.close, f"client of {name}")
        catalog = Catalog(quirks.known, server.models, quirks.other, attachments)
        kind = _CuttingEndpoint if quirks.cuts_silently else Endpoint
        codec = partial(_codec, server, quirks, catalog)
        endpoint = kind(
            server.base_url, server.api_key_env, catalog, codec, transport.post, credentials
        )
        models.register(ctx, name, endpoint)
