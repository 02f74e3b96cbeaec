"""The rows that register search providers. `_engines` speaks to them, and loads on first use."""

from collections.abc import Sequence

import attrs

from dsh.core import Context, plugin
from dsh.credentials import Credentials
from dsh.http import Http
from dsh.tools import ToolCall
from dsh.web_search import Hit, Provider, WebSearch


@attrs.frozen
class Config:
    base_url: str | None = None
    api_key_env: str | None = None  # by default the provider's name, as in EXA_API_KEY


def _provider(name: str, http: Http, credentials: Credentials, config: Config) -> Provider:
    variable = config.api_key_env or f"{name.upper()}_API_KEY"

    async def search(query: str, count: int, call: ToolCall) -> Sequence[Hit]:
        from ._engines import ENGINES, Account

        account = Account(name, http, config.base_url, variable, credentials.require(variable))
        return await ENGINES[name](account, query, count, call)

    return Provider(search, lambda: None if credentials.get(variable) else variable)


@plugin
def search_deepseek(
    ctx: Context, searches: WebSearch, http: Http, credentials: Credentials, config: Config
) -> None:
    """Web search through DeepSeek, at the cost of one model request for each query."""
    searches.register(ctx, "deepseek", _provider("deepseek", http, credentials, config))


@plugin
def search_exa(
    ctx: Context, searches: WebSearch, http: Http, credentials: Credentials, config: Config
) -> None:
    """Web search through Exa."""
    searches.register(ctx, "exa", _provider("exa", http, credentials, config))


@plugin
def search_perplexity(
    ctx: Context, searches: WebSearch, http: Http, credentials: Credentials, config: Config
) -> None:
    """Web search through Perplexity."""
    searches.register(ctx, "perplexity", _provider("perplexity", http, credentials, config))
