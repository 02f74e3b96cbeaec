"""A client that speaks the page's protocol, for tests that need no browser."""

import asyncio
import html
import re
from html.parser import HTMLParser

import aiohttp
import pytest

from dsh.core import App
from dsh.testing import eventually


class _Forms(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.forms = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.forms.append((given.get("data-action") or given["id"], {}))
        elif tag == "input" and given.get("type") == "hidden":
            self.forms[-1][1][given["name"]] = given["value"]


class Tab:
    def __init__(self, socket):
        self.socket = socket
        self.parts, self.frames, self.asked, self.arrived = {}, [], 0, 0
        self.reader = asyncio.create_task(self._read())

    async def _read(self):
        async for message in self.socket:
            self.frames.append(frame := message.json())
            self.parts |= frame["parts"]
            self.arrived = frame.get("number", self.arrived)
            await self.socket.send_json({"type": "shown"})

    @property
    def html(self):
        def whole(name):
            inner = self.parts[name]
            return re.sub(r'<div data-part="(.*?)"></div>', lambda it: whole(it[1]), inner)

        return whole("frame")

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    async def go(self, url, language="en"):
        self.asked += 1
        await self.socket.send_json(
            {"type": "go", "url": url, "language": language, "number": self.asked}
        )
        await eventually(lambda: self.arrived == self.asked)
        return self

    async def shows(self, text, shown=True):
        try:
            await eventually(lambda: (text in self.text) == shown, 30)
        except AssertionError:
            pytest.fail(f"{text!r} is {'not ' if shown else ''}in: {self.text}")

    async def form(self, action):
        """The hidden fields of the first form for that action, once there is one."""
        found = await eventually(lambda: [it for it in _Forms(self.html).forms if it[0] == action])
        return found[0][1]


class Site:
    def __init__(self, harness, capsys):
        self.harness, self._capsys = harness, capsys
        self.http = aiohttp.ClientSession()
        self._tabs = []

    async def start(self, *plugins, flags={}, watch=False, **options):  # noqa: B006
        flags = {"--port": 0, "--no-open": True, "--watch/--no-watch": watch, **flags}
        await self.harness.start(*plugins, profile="web", flags=flags, agent=False, **options)
        self.harness.ctx.spawn(self.harness.get(App).run())
        printed = await eventually(lambda: self._capsys.readouterr().out)
        self.url, self.token = re.search(r"(http\S+)/\?token=(\S+)", printed).groups()
        self.headers = {"Authorization": f"Bearer {self.token}"}
        return self

    async def tab(self, url="/", language="en"):
        socket = await self.http.ws_connect(f"{self.url}/api/socket", protocols=["dsh", self.token])
        self._tabs.append(tab := Tab(socket))
        return await tab.go(url, language)

    def post(self, action, headers={}, **fields):  # noqa: B006
        return self.http.post(
            f"{self.url}/api/{action}", json=fields, headers=self.headers | headers
        )

    async def act(self, action, /, **fields):
        async with self.post(action, **fields) as response:
            assert response.status == 200, await response.text()
            is_reply = "Content-Disposition" not in response.headers
            return await (response.json() if is_reply else response.read())

    async def refusal(self, action, /, **fields):
        async with self.post(action, **fields) as response:
            assert response.status == 400, await response.text()
            return await response.text()

    async def chat(self, text):
        """Send the first message of a session. Gives its tab and its id."""
        tab = await self.tab()
        session = (await tab.form("message"))["session"]
        return await tab.go(
            (await self.act("chat.send", session=session, text=text))["go"]
        ), session

    async def close(self):
        for tab in self._tabs:
            tab.reader.cancel()
        await self.http.close()


@pytest.fixture
async def site(harness, capsys):
    """`dsh web` in this process. Start it with `await site.start()`."""
    yield (running := Site(harness, capsys))
    await running.close()
    assert not harness.failures
