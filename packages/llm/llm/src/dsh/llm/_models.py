"""The providers, by name, and the one path that every request takes to them."""

from collections.abc import Callable, Mapping
from typing import Protocol

from dsh.core import ConfigError, Context, Next, Registry, event, nearest, service

from ._messages import Call
from ._requests import Body, Delta, ModelChoice, ModelInfo, Reply, Request, Sink


class Provider(Protocol):
    @property
    def models(self) -> Mapping[str, ModelInfo]:
        """Those it is configured for. It may serve others."""
        ...

    @property
    def key_name(self) -> str | None:
        """The credential that it needs, if any."""
        ...

    def info(self, model: str) -> ModelInfo: ...

    def check(self) -> None:
        """Raise ConfigError if it cannot work as it is set up. Uses no network."""
        ...

    def encode(self, request: Request) -> Body:
        """Needs no key and no network, and gives the same bytes for the same request."""
        ...

    async def send(self, request: Request, body: Body, sink: Sink) -> Reply:
        """Raises ModelError unless the whole reply arrived."""
        ...


@event("llm/stream", "waterfall")
async def llm_stream(next: Next[Request, Reply], request: Request, sink: Sink) -> Reply:
    """Around each attempt at a request: limit it, watch it, or answer in the model's place."""
    raise NotImplementedError


@event("llm/send", "emit")
def llm_sending(request: Request, body: Body) -> None:
    """A request is about to go on the wire."""


def _ignore(_: Delta | Call) -> None: ...


@service("llm")
class Models:
    def __init__(self) -> None:
        self._providers = Registry[Provider]("model provider")
        self._aliases = Registry[str]("provider alias")

    def register(self, ctx: Context, name: str, provider: Provider, alias: str = "") -> None:
        """`alias` is another name that works for it, and is not listed."""
        self._providers.add(ctx, name, provider)
        if alias:
            self._aliases.add(ctx, alias, name)

    def providers(self, ctx: Context) -> Mapping[str, Provider]:
        return self._providers.view(ctx)

    def provider(self, ctx: Context, name: str) -> Provider:
        known = self.providers(ctx)
        if name not in known and (name := self._aliases.view(ctx).get(name, name)) not in known:
            raise ConfigError(
                f"there is no model provider {name!r}.{nearest(name, known)} "
                f"Providers: {', '.join(known) or 'none'}. Write a model as PROVIDER/MODEL."
            )
        return known[name]

    def info(self, ctx: Context, choice: ModelChoice) -> ModelInfo:
        return self.provider(ctx, choice.provider).info(choice.model)

    def check(self, ctx: Context, choice: ModelChoice) -> None:
        """Raise ConfigError if a request with `choice` is bound to fail."""
        self.provider(ctx, choice.provider).check()

    def choose(self, ctx: Context, name: str, current: ModelChoice) -> ModelChoice:
        """Read `PROVIDER/MODEL`, or a bare model of the current provider."""
        provider, slash, model = name.strip().partition("/")
        provider = self._aliases.view(ctx).get(provider, provider)
        if not slash and provider not in self.providers(ctx):
            provider, model = current.provider, provider
        model = model or next(iter(self.provider(ctx, provider).models), "")
        if not model:
            raise ConfigError(f"name a model too, as in {provider}/MODEL.")
        self.provider(ctx, provider)
        return ModelChoice(provider, model, current.effort)

    async def stream(
        self,
        ctx: Context,
        request: Request,
        sink: Sink = _ignore,
        before_sending: Callable[[Request, Body], None] | None = None,
    ) -> Reply:
        """One attempt, through the `llm/stream` listeners that `ctx` sees."""

        async def send(request: Request) -> Reply:
            provider = self.provider(ctx, request.choice.provider)
            body = provider.encode(request)
            if before_sending:
                before_sending(request, body)
            ctx.emit(llm_sending, request, body)
            return await provider.send(request, body, sink)

        return await ctx.waterfall(llm_stream, send, request, sink)


@service("default-model")
class DefaultModel(Protocol):
    @property
    def choice(self) -> ModelChoice:
        """The model of a session that has not chosen one."""
        ...
