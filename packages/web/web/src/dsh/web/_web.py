"""What plugins add to the web app, and who must be drawn again when something changes."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from markupsafe import Markup

from dsh.core import Context, Registry, service
from dsh.llm import Json, ToolMessage

from ._actions import BODY_LIMIT, Action, Handler
from ._visit import Visit

T = TypeVar("T")
H = TypeVar("H", bound=Handler)

Slot = Literal["session", "composer", "header", "sidebar", "settings", "overlay"]
DrawPage = Callable[[Visit], Awaitable[str] | str]
DrawPanel = Callable[[Visit], str | None]


class Page(NamedTuple):
    path: str  # such as "/s/{session}"
    pattern: re.Pattern[str]
    label: str  # with one, the page is in the navigation, or is a tab of each session
    icon: str
    draw: DrawPage


class Panel(NamedTuple):
    id: str
    title: str
    slot: Slot
    draw: DrawPanel


class ToolUse(NamedTuple):
    """A call as a renderer sees it. While it runs, there is no result."""

    name: str
    arguments: Json
    result: ToolMessage | None = None
    meta: Json | None = None
    output: str = ""  # the end of its live output


DrawTool = Callable[[ToolUse], str | None]


@service("web")
class Web:
    """A function that draws returns `Markup`. A plain `str` is shown as text."""

    def __init__(self, ctx: Context) -> None:
        self.epoch = 0  # rises when a registration comes or goes, which voids all that was drawn
        self._ctx = ctx
        self._pages = Registry[Page]("web page")
        self._panels = Registry[Panel]("web panel")
        self._renderers = Registry[DrawTool]("tool renderer")
        self._actions = Registry[Action]("web action")
        self._assets = Registry[Path]("web assets")
        self._watchers: defaultdict[str, set[Visit]] = defaultdict(set)
        self._words: dict[str, dict[str, str]] = {}

    # What plugins add

    def page(
        self, ctx: Context, path: str, label: str = "", icon: str = "panel"
    ) -> Callable[[DrawPage], DrawPage]:
        """Draw the main area at `path`. Each `{name}` in it arrives in `visit.params`."""
        pattern = re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path)))

        def add(draw: DrawPage) -> DrawPage:
            self._add(ctx, self._pages, path, Page(path, pattern, label, icon, draw))
            return draw

        return add

    def panel(
        self, ctx: Context, title: str = "", slot: Slot = "session"
    ) -> Callable[[DrawPanel], DrawPanel]:
        """Draw in a slot; by default, beside the chat. Returning None hides the panel."""

        def add(draw: DrawPanel) -> DrawPanel:
            name = f"{ctx.name}.{draw.__name__}"
            self._add(ctx, self._panels, name, Panel(name, title, slot, draw))
            return draw

        return add

    def tool_renderer(self, ctx: Context, tool: str) -> Callable[[DrawTool], DrawTool]:
        """Draw the inside of that tool's cards. Returning None gives the usual card."""

        def add(draw: DrawTool) -> DrawTool:
            self._add(ctx, self._renderers, tool, draw)
            return draw

        return add

    def action(self, ctx: Context, name: str, limit: int = BODY_LIMIT) -> Callable[[H], H]:
        """Answer `<form data-action=NAME>`. The handler takes a `Form`, or nothing."""

        def add(handler: H) -> H:
            self._add(ctx, self._actions, name, Action.of(handler, limit))
            return handler

        return add

    def assets(self, ctx: Context, folder: Path) -> None:
        """Add a folder's style sheets, modules and `LANGUAGE.json` translations to every page.

        Its files are served without the token, so they must hold no data.
        """
        self._add(ctx, self._assets, ctx.name, folder)

    def changed(self, topic: str = "") -> None:
        """Draw again each tab that watches `topic`; by default, every tab."""
        for visit in self._watchers.get(topic, ()):
            visit.stale.set()

    # What the server and the pages read

    @property
    def pages(self) -> Mapping[str, Page]:
        return self._pages.view(self._ctx)

    @property
    def renderers(self) -> Mapping[str, DrawTool]:
        return self._renderers.view(self._ctx)

    @property
    def actions(self) -> Mapping[str, Action]:
        return self._actions.view(self._ctx)

    @property
    def asset_folders(self) -> Mapping[str, Path]:
        return self._assets.view(self._ctx)

    def panels(self, visit: Visit, slot: Slot) -> list[tuple[Panel, Markup]]:
        """The panels of a slot that have something to show, drawn."""
        panels = (it for it in self._panels.view(self._ctx).values() if it.slot == slot)
        drawn = ((it, visit.part(it.id, lambda draw=it.draw: draw(visit))) for it in panels)
        return [(panel, html) for panel, html in drawn if html]

    async def draw_page(self, visit: Visit) -> str | None:
        """None if no page has the visit's path."""
        for page in self.pages.values():
            if match := page.pattern.fullmatch(visit.url.path):
                visit.params = match.groupdict()
                visit.session_id = visit.params.get("session")
                visit.title = visit.t(page.label)
                html = page.draw(visit)
                return await html if inspect.isawaitable(html) else html
        return None

    def words(self, language: str) -> Mapping[str, str]:
        if language not in self._words:
            files = (folder / f"{language}.json" for folder in self.asset_folders.values())
            tables: list[Any] = [json.loads(it.read_bytes()) for it in files if it.is_file()]
            self._words[language] = {key: it for table in tables for key, it in table.items()}
        return self._words[language]

    def is_watched(self, topic: str) -> bool:
        return topic in self._watchers

    def watch(self, visit: Visit, topic: str) -> None:
        self._watchers[topic].add(visit)

    def unwatch(self, visit: Visit, topic: str) -> None:
        self._watchers[topic].discard(visit)
        if not self._watchers[topic]:
            del self._watchers[topic]

    def _add(self, ctx: Context, registry: Registry[T], name: str, value: T) -> None:
        ctx.defer(self._void, "redraw")
        registry.add(ctx, name, value)
        self._void()

    def _void(self) -> None:
        self.epoch += 1
        self._words.clear()
        self.changed()
