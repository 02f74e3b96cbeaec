"""One browser tab, and what it was last sent.

A view is a function of the URL and the logs, drawn in named parts. A frame holds the parts that
differ from the frame before, and a new socket gets them all: nothing can be missed or doubled.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from markupsafe import Markup, escape
from yarl import URL

from dsh.core import explain

if TYPE_CHECKING:
    from ._web import Web

T = TypeVar("T")


class _Part:
    __slots__ = ("children", "html", "key", "topics")

    def __init__(self, key: object = None) -> None:
        self.key = key
        self.html = ""
        self.children: list[str] = []
        self.topics: set[str] = set()


class _Load:
    key: object = None
    task: "asyncio.Task[None] | None" = None
    value: Any = None
    error: Exception | None = None
    wanted = True


class Visit:
    def __init__(self, web: "Web", url: str = "/", language: str = "en") -> None:
        self.web = web
        self.url = URL(url)
        self.language = language
        self.params: dict[str, str] = {}
        self.session_id: str | None = None  # the session on show, if any
        self.title = ""
        self.stale = asyncio.Event()
        self._sent: dict[str, _Part] = {}
        self._drawn: dict[str, _Part] = {}
        self._open = [_Part()]
        self._topics: set[str] = set()
        self._loads: dict[str, _Load] = {}
        self._basis: object = None
        self._reusable = False

    def t(self, text: str, **values: object) -> str:
        """`text` in the tab's language, with each `{name}` filled in."""
        text = self.web.words(self.language).get(text, text)
        return text.format(**values) if values else text

    def number(self, name: str) -> int | None:
        """A whole number from the query."""
        text = self.url.query.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else None

    def link(self, **changes: str | int | None) -> str:
        """This URL with another query. None removes a name."""
        query = {**self.url.query, **changes}
        return str(self.url.with_query({k: it for k, it in query.items() if it not in (None, "")}))

    def watch(self, topic: str) -> None:
        """Be drawn again on `web.changed(topic)`."""
        self._open[-1].topics.add(topic)
        self._topics.add(topic)
        self.web.watch(self, topic)

    def part(self, name: str, draw: Callable[[], str | None], key: object = None) -> Markup:
        """A piece that is sent on its own. With a `key`, it is drawn only when that changes.

        If `draw` raises, the error is shown in its place, and the rest of the page goes on.
        """
        known = self._sent.get(name)
        if key is not None and known and known.key == key and self._reusable:
            self._keep(name)
        else:
            self._open.append(part := _Part(key))
            try:
                part.html = str(escape(draw() or "")).strip()
            except Exception as error:
                part.html = str(self.problem(error))
            finally:
                self._drawn[name] = self._open.pop()
        self._open[-1].children.append(name)
        if not self._drawn[name].html:
            return Markup()
        return Markup(f'<div data-part="{escape(name)}"></div>')

    def load(self, name: str, key: object, work: Callable[[], Awaitable[T]]) -> T | None:
        """What `work` gave, or raised. It runs in the background, once for each new `key`.

        Meanwhile this gives the result before, or None; the visit is drawn again afterwards.
        """
        load = self._loads.setdefault(name, _Load())

        async def run() -> None:
            try:
                load.value, load.error = await work(), None
            except Exception as error:
                load.value, load.error = None, error
            self.stale.set()

        load.wanted = True
        if load.task is None or (load.task.done() and load.key != key):
            load.key, load.task = key, asyncio.create_task(run())
        if load.error:
            raise load.error.with_traceback(None)
        return load.value

    def problem(self, error: BaseException) -> Markup:
        return Markup('<p class="note error" role="alert">{}</p>').format(explain(error))

    def begin_frame(self) -> None:
        self.stale.clear()
        basis = (self.web.epoch, self.language, self.url.path)
        self._reusable, self._basis = basis == self._basis, basis
        self._drawn, self._open = {}, [_Part()]
        self.params, self.session_id, self.title = {}, None, ""
        self.watch("")

    def end_frame(self) -> dict[str, str | None]:
        """The parts that changed. None stands for one that is gone."""
        sent, drawn = self._sent, self._drawn
        changes: dict[str, str | None] = dict.fromkeys(sent.keys() - drawn.keys())
        watched = set(self._open[0].topics)
        for name, part in drawn.items():
            watched |= part.topics
            if name not in sent or sent[name].html != part.html:
                changes[name] = part.html
        self._sent = drawn
        self._loads = {name: it for name, it in self._loads.items() if it.wanted}
        for load in self._loads.values():
            load.wanted = False
        self._watch_only(watched)
        return changes

    def close(self) -> None:
        self._watch_only(set())

    def _keep(self, name: str) -> None:
        part = self._drawn[name] = self._sent[name]
        for child in part.children:
            self._keep(child)

    def _watch_only(self, topics: set[str]) -> None:
        for topic in self._topics - topics:
            self.web.unwatch(self, topic)
        self._topics = topics
