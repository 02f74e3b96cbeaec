"""Contract for web search. Providers register here, and the `web_search` tool picks one."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from dsh.core import Context, Registry, nearest, plugin, service
from dsh.tools import ToolCall, ToolError


class Hit(NamedTuple):
    url: str
    title: str = ""
    snippet: str = ""
    date: str = ""


class Provider(NamedTuple):
    search: Callable[[str, int, ToolCall], Awaitable[Sequence[Hit]]]  # the query; how many hits
    lacks: Callable[[], str | None] = lambda: None  # what the user must set first, such as a key


@service("web-search")
class WebSearch:
    def __init__(self) -> None:
        self._providers = Registry[Provider]("search provider")

    def register(self, ctx: Context, name: str, provider: Provider) -> Callable[[], None]:
        return self._providers.add(ctx, name, provider)

    def choose(self, ctx: Context, name: str | None = None) -> Provider:
        """The provider of that name, or else the first in row order that lacks nothing."""
        known = self._providers.view(ctx)
        if name is not None and name not in known:
            raise ToolError(f"there is no search provider {name!r}.{nearest(name, known)}")
        needs: list[str] = []
        for provider in [known[name]] if name else known.values():
            if (need := provider.lacks()) is None:
                return provider
            needs.append(need)
        remedy = f"set {' or '.join(needs)}" if needs else "enable a web-search provider row"
        raise ToolError(f"web search is not set up. The user must {remedy}.")


@plugin
def web_search() -> WebSearch:
    """The registry of web search providers."""
    return WebSearch()
