"""Draws a whole tab: the navigation, and the page inside it."""

import asyncio
from contextlib import suppress
from pathlib import Path

from dsh.core import Tree
from dsh.web import Templates, Visit, Web

from ._assets import Assets

_RELOAD_SECONDS = 1


class Frames:
    def __init__(self, web: Web, tree: Tree, assets: Assets) -> None:
        self._web = web
        self._tree = tree
        self._assets = assets
        self._templates = Templates(Path(__file__).with_name("templates"))

    async def draw(self, visit: Visit) -> tuple[dict[str, str | None], dict[str, object]]:
        """The parts that changed, and the facts that a tab needs beside them."""
        with suppress(TimeoutError):  # in the middle of a reload, pages are missing for a moment
            async with asyncio.timeout(_RELOAD_SECONDS):
                await self._tree.settled()
        visit.begin_frame()
        page, problem = None, None
        try:
            page = await self._web.draw_page(visit)
        except Exception as error:
            problem, visit.session_id = visit.problem(error), None
        pages = [it for it in self._web.pages.values() if it.label]
        values = {
            "page": page,
            "problem": problem,
            "links": [it for it in pages if "{" not in it.path],
            "tabs": [it for it in pages if it.path.startswith("/s/{session}")],
        }
        visit.part("frame", lambda: self._templates.draw("frame.html", visit, **values))
        title = f"{visit.title} · dsh" if visit.title else "dsh"
        return visit.end_frame(), {"title": title, "assets": self._assets.urls()}
