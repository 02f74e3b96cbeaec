"""The page of plugins: their live graph, their configuration, and the history of reloads."""

from collections.abc import Sequence
from pathlib import Path

from dsh.core import Context, Host, plugin, plugin_failed, plugins_changed
from dsh.reload import Reloader, reload_done, reload_pending
from dsh.web import Markup, Templates, Visit, Web

from ._entries import entries
from ._forms import fields_of
from ._layout import lay_out
from ._switches import offer_switches

_HERE = Path(__file__).parent
_templates = Templates(_HERE / "templates")


@plugin
def web_plugins(ctx: Context, web: Web, host: Host) -> None:
    """The live graph of plugins, with forms to enable, disable and configure them."""
    web.assets(ctx, _HERE / "static")
    offer_switches(ctx, web, host)
    blocking: list[str] = []  # what an overdue reload waits for

    @web.page(ctx, "/plugins", "Plugins", "plugins")
    def page(visit: Visit) -> Markup:
        visit.watch("plugins")
        known, reloader = entries(host), ctx.get(Reloader)
        chosen = known.get(visit.url.query.get("row", ""))
        words = visit.url.query.get("q", "").casefold().split()
        return _templates.draw(
            "plugins.html",
            visit,
            entries=known,
            matching={name for name, it in known.items() if it.matches(words)},
            graph=lambda: lay_out(known),
            chosen=chosen,
            fields=fields_of(chosen) if chosen else [],
            history=reloader.history[::-1] if reloader else [],
            patch=str(host.home.patch),
        )

    @web.panel(ctx, slot="overlay")
    def pending_reload(visit: Visit) -> Markup | None:
        visit.watch("plugins")
        return _templates.draw("pending.html", visit, blocking=blocking) if blocking else None

    @ctx.on(reload_pending)
    def waits(blockers: Sequence[str]) -> None:
        blocking[:] = blockers
        web.changed("plugins")

    @ctx.on(reload_done)
    def ended() -> None:
        blocking.clear()
        web.changed("plugins")

    @ctx.on(plugins_changed)
    def changed() -> None:
        blocking.clear()
        web.changed()  # any page may show what a plugin provides

    @ctx.on(plugin_failed)
    def failed() -> None:
        web.changed("plugins")
