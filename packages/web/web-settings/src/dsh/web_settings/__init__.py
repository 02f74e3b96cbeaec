"""The page of settings, and the first run. Other plugins add sections in the slot "settings"."""

from dsh.core import Context, Home, plugin
from dsh.web import Markup, Visit, Web

from ._files import STATIC, templates
from ._mcp import offer_mcp
from ._presets import offer_presets
from ._providers import offer_providers
from ._rules import offer_rules


@plugin
def web_settings(ctx: Context, web: Web, home: Home) -> None:
    """The first run, and settings: providers, keys, approval rules, MCP servers and presets."""
    web.assets(ctx, STATIC)
    offer_providers(ctx, web)
    offer_rules(ctx, web)
    offer_mcp(ctx, web, home)
    offer_presets(ctx, web, home)

    @web.page(ctx, "/settings", "Settings", "settings")
    def page(visit: Visit) -> Markup:
        visit.watch("settings")
        return templates.draw("settings.html", visit)
