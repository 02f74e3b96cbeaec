"""The first run: which providers there are, whether a key is missing, and saving the answers."""

from msgspec.structs import asdict, replace

from dsh.agent import Agent
from dsh.core import ConfigError, Context, Home
from dsh.credentials import Credentials
from dsh.history import ModelSelected
from dsh.llm import DefaultModel, ModelChoice, Models, Value


class ProviderOption(Value, frozen=True):
    name: str
    key_name: str | None  # None if it needs no key, as with a local server
    has_key: bool
    models: tuple[str, ...]  # those that it knows, best default first; often none


def provider_options(ctx: Context) -> list[ProviderOption]:
    return [
        ProviderOption(name, it.key_name, _has_key(ctx, it.key_name), tuple(it.models))
        for name, it in ctx.require(Models).providers(ctx).items()
    ]


def missing_key(ctx: Context, choice: ModelChoice | None = None) -> str | None:
    """The name of the key that `choice` (by default, the default model) needs and lacks."""
    choice = choice or ctx.require(DefaultModel).choice
    name = ctx.require(Models).provider(ctx, choice.provider).key_name
    return None if _has_key(ctx, name) else name


def set_up(
    ctx: Context, provider: str, model: str = "", key: str = "", agent: Agent | None = None
) -> ModelChoice:
    """Store the key, and make that model the default, and the model of `agent`.

    Raises ConfigError for an answer that cannot work, and then saves nothing.
    """
    from dsh.patch_edit import PatchFile

    models, default = ctx.require(Models), ctx.require(DefaultModel).choice
    choice = models.choose(ctx, f"{provider}/{model.strip()}", default)
    choice = replace(choice, max_tokens=default.max_tokens)
    key_name = models.provider(ctx, provider).key_name
    patch = PatchFile(ctx.require(Home).patch)
    if key_name and key.strip():
        ctx.require(Credentials).store(key_name, key)
    elif not _has_key(ctx, key_name):
        raise ConfigError(f"{provider} needs an API key. Paste it, or set {key_name}.")
    if choice != default:
        config = {name: value for name, value in asdict(choice).items() if value is not None}
        patch.set("agent-default-model", config=config).save()
    if agent and agent.model != choice:
        agent.session.append(ModelSelected(choice))
    return choice


def _has_key(ctx: Context, name: str | None) -> bool:
    return name is None or ctx.require(Credentials).get(name) is not None
