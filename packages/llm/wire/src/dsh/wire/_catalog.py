"""What rows say of servers and their models."""

from collections.abc import Collection, Mapping
from typing import Literal

import attrs

from dsh.attachments import Attachments
from dsh.core import ConfigError
from dsh.llm import ModelInfo, Price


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


@attrs.frozen(repr=False)
class Server:
    """What a row says of a provider. For a ready-made one, what it leaves out stays as it was."""

    base_url: str = ""
    api_key_env: str | None = None
    api: Literal["chat", "responses", "messages"] | None = None
    max_tokens_field: str | None = None
    idle_timeout: float = 300.0
    models: dict[str, ModelConfig] = attrs.field(factory=dict[str, ModelConfig])

    @staticmethod
    def over(
        ready: Mapping[str, "Server"], configured: Mapping[str, "Server"], apis: Collection[str]
    ) -> dict[str, "Server"]:
        servers = dict(ready)
        for name, server in configured.items():
            given = {key: it for key, it in attrs.asdict(server, recurse=False).items() if it}
            if server.base_url:  # a key does not follow a name to another address
                given["api_key_env"] = server.api_key_env
            servers[name] = attrs.evolve(ready.get(name, server), **given)
            if not servers[name].base_url or "/" in name:
                raise ConfigError(f"the provider {name!r} needs a base_url, and a name with no /.")
            if server.api and server.api not in apis:
                other = "llm-anthropic" if server.api == "messages" else "llm-openai"
                raise ConfigError(f"the provider {name!r} belongs in the row {other}. Move it.")
        return servers


class Catalog:
    """The models that a provider knows, under those that a row describes."""

    def __init__(
        self,
        known: Mapping[str, ModelInfo],
        configured: Mapping[str, ModelConfig],
        other: ModelInfo,
        attachments: Attachments | None,
    ) -> None:
        self._other = other
        self._attachments = attachments
        self.models = dict(known)
        self.models |= {name: it.over(known.get(name, other)) for name, it in configured.items()}

    def info(self, model: str) -> ModelInfo:
        return self.models.get(model, self._other)

    def images(self, model: str) -> Attachments | None:
        """Where its images come from. None if it is blind."""
        return self._attachments if self.info(model).images else None
