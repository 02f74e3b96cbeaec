"""A tab's socket. The tab says where it is, and is sent what changes there.

It answers each frame before it gets the next, so a slow tab skips states and builds no backlog.
"""

import asyncio
import json
import time
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from aiohttp import WSCloseCode, WSMsgType
from aiohttp import web as http
from yarl import URL

from dsh.web import Visit, Web

from ._frame import Frames

_MESSAGE_LIMIT = 16 * 1024
_FRAME_SECONDS = 0.012
_SHARE = 0.4  # of the process's time, at most, goes to drawing for all tabs together


class _Go(msgspec.Struct, tag="go"):
    url: Annotated[str, msgspec.Meta(pattern=r"^/(?!/)")]
    language: Literal["en", "zh"] = "en"
    number: int = 0  # frames repeat it, so the tab knows when it has arrived


class _Shown(msgspec.Struct, tag="shown"):
    rested: bool = False  # a hidden tab waits before it answers


_decode = msgspec.json.Decoder(_Go | _Shown).decode


class _Tab:
    def __init__(self, web: Web, socket: http.WebSocketResponse) -> None:
        self.socket = socket
        self.visit = Visit(web)
        self.wanted = _Go("/")
        self.moved = asyncio.Event()
        self.shown = asyncio.Event()
        self.rested = False

    async def listen(self) -> None:
        async for message in self.socket:
            if message.type is not WSMsgType.TEXT:
                return
            if isinstance(said := _decode(message.data), _Shown):
                self.rested = said.rested
                self.shown.set()
            else:
                self.wanted = said
                self.moved.set()
                self.visit.stale.set()


class Sockets:
    def __init__(self, web: Web, frames: Frames) -> None:
        self._web = web
        self._frames = frames
        self._tabs: set[_Tab] = set()
        self._resting = 0

    async def serve(self, request: http.Request) -> http.WebSocketResponse:
        socket = http.WebSocketResponse(
            protocols=["dsh"], heartbeat=20, max_msg_size=_MESSAGE_LIMIT, compress=False, timeout=1
        )
        await socket.prepare(request)
        self._tabs.add(tab := _Tab(self._web, socket))
        drawing = asyncio.create_task(self._draw(tab))
        try:
            await tab.listen()
        except msgspec.DecodeError:
            await socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
        finally:
            self._tabs.discard(tab)
            drawing.cancel()
            tab.visit.close()
        return socket

    async def close(self) -> None:
        closing = [tab.socket.close(code=WSCloseCode.GOING_AWAY) for tab in self._tabs]
        await asyncio.gather(*closing)

    async def _draw(self, tab: _Tab) -> None:
        visit, last = tab.visit, {}
        try:
            while await visit.stale.wait():
                wanted, began = tab.wanted, time.thread_time()
                asked = tab.moved.is_set()
                tab.moved.clear()
                visit.url, visit.language = URL(wanted.url), wanted.language
                parts, facts = await self._frames.draw(visit)
                facts["number"] = wanted.number
                spent = 0 if asked else time.thread_time() - began
                if parts or facts != last:
                    news = {name: it for name, it in facts.items() if last.get(name) != it}
                    last = facts
                    tab.shown.clear()
                    await tab.socket.send_str(json.dumps({"parts": parts, **news}))
                    await tab.shown.wait()
                    if tab.rested:  # resting too, it would lengthen the rest of the tab in view
                        continue
                await self._rest(tab, spent)
        except ConnectionError:
            pass
        finally:
            await tab.socket.close(code=WSCloseCode.INTERNAL_ERROR)

    async def _rest(self, tab: _Tab, spent: float) -> None:
        """Let changes gather, unless the person goes elsewhere."""
        self._resting += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(_FRAME_SECONDS, spent * self._resting / _SHARE)):
                    await tab.moved.wait()
        finally:
            self._resting -= 1
