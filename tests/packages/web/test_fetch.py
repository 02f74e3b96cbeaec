import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from dsh.testing import call
from dsh.tool_web._addresses import refusal

NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254
    100.64.0.1 100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255
    ::1 :: fe80::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1
    64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1
""".split()  # noqa: SIM905
PUBLIC = ["93.184.216.34", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]


def test_the_address_rule():
    assert [it for it in NOT_PUBLIC if not refusal("a.test", [it])] == []
    assert refusal("a.test", PUBLIC) is None
    assert "10.0.0.1" in refusal("a.test", [*PUBLIC, "10.0.0.1"])
    assert "does not resolve" in refusal("a.test", [])


def test_allow_takes_networks_and_host_patterns():
    allow = ["10.1.0.0/16", "*.Corp.test", "::1"]
    assert refusal("a.test", ["10.1.2.3", "::1"], allow) is None
    assert refusal("wiki.corp.test.", ["192.168.0.1"], allow) is None
    assert refusal("a.test", ["10.2.0.1"], allow)
    assert refusal("corp.test.other.test", ["192.168.0.1"], allow)


@pytest.fixture
async def fetch(harness):
    config = {"allow": ["127.0.0.1/32"], "fetch_timeout": 30}
    await harness.start(patch=[{"id": "tool-web", "config": config}])
    return lambda url, **more: harness.call("web_fetch", url=url, **more)


def page(body, kind="text/html", status=200, seen=None, **headers):
    async def handler(request):
        if seen is not None:
            seen.append(request)
        return web.Response(body=body, status=status, headers={"content-type": kind, **headers})

    return handler


async def test_by_default_loopback_is_refused_however_it_is_spelt(harness, serve):
    seen = []
    url = await serve(page(b"private", seen=seen))
    for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        result = await harness.call("web_fetch", url=url.replace("127.0.0.1", host))
        assert "is not a public address" in result.text
        assert "`allow`" in result.text
    assert seen == []


async def test_each_redirect_is_judged(fetch, serve):
    seen = []
    other = await serve(page(b"private", seen=seen), "127.0.0.2")
    assert "not a public" in (await fetch(await serve(page(b"", status=302, location=other)))).text
    assert seen == []
    fine = await serve(page(b"arrived", "text/plain"))
    moved = await fetch(await serve(page(b"", status=308, location=fine)))
    assert moved.text == f"Fetched {fine}\n\narrived"
    assert "10 redirects" in (await fetch(await serve(page(b"", status=301, location="/a")))).text
    local = await serve(page(b"", status=302, location="file:///nothing"))
    assert "not a valid http" in (await fetch(local)).text


async def test_the_address_that_was_judged_is_the_one_used(fetch, serve, monkeypatch):
    url = await serve(page(b"first", "text/plain"))
    answers, real = iter(["127.0.0.1"]), socket.getaddrinfo

    def changing(host, *more, **options):
        return real(next(answers) if host == "site.test" else host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", changing)
    assert (await fetch(url.replace("127.0.0.1", "site.test"))).text.endswith("first")


async def test_a_proxy_is_used_and_the_rule_still_holds(fetch, serve, monkeypatch):
    seen = []
    allowed, refused = await serve(page(b"direct")), await serve(page(b"direct"), "127.0.0.2")
    monkeypatch.setenv("http_proxy", await serve(page(b"by proxy", seen=seen)))
    assert (await fetch(allowed)).text.endswith("by proxy")
    assert (await fetch(refused)).is_error
    assert len(seen) == 1


async def test_html_becomes_markdown(fetch, serve):
    html = b"""<html><head><title>Guide</title><meta name=x content=noise><style>a{}</style></head>
        <body><form><script>noise()</script><h1>Set-up</h1><p>See <a href="../b">this</a>.
        <img src="data:image/png;base64,noise" alt="logo"><svg><path d="noise"/></svg></p>
        <pre><code class="language-py">if a &lt; b:\n    pass</code></pre></form></body></html>"""
    url = await serve(page(html))
    text = (await fetch(f"{url}/docs/a/")).text
    for part in ("Guide", "# Set-up", f"[this]({url}/docs/b)", "```py\nif a < b:\n    pass\n```"):
        assert part in text
    assert "noise" not in text


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("<p>镕 café".encode(), "text/html"),
        ("镕 café".encode("gbk"), "text/plain; charset=gb2312"),
        ("<meta charset='gbk'><p>镕 café".encode("gbk"), "text/html"),
        ("镕 café".encode("utf-16"), "text/plain"),
        ("镕 café".encode("utf-8-sig"), "text/plain; charset=latin1"),
        ("镕 café".encode(), "application/json; charset=nonsense"),
    ],
)
async def test_the_stated_encoding_is_used(fetch, serve, body, kind):
    assert (await fetch(await serve(page(body, kind)))).text.endswith("\n镕 café")


async def test_undeclared_bytes_are_escaped_until_an_encoding_is_named(fetch, serve):
    url = await serve(page(b"caf\xe9", "text/plain"))
    assert "caf\\xe9\n[Bytes that do not decode" in (await fetch(url)).text
    assert (await fetch(url, encoding="cp1252")).text.endswith("café")


async def test_failures_say_why(fetch, serve):
    missing = await fetch(await serve(page(b"<p>No such page", status=404)))
    assert missing.is_error
    assert "HTTP 404" in missing.text
    assert "No such page" in missing.text
    for kind in ("application/pdf", "application/octet-stream"):
        assert "is not text" in (await fetch(await serve(page(b"\0\1", kind)))).text
    for url in ("file:///nothing", "http://", "http://[", "http://127.0.0.1:99999"):
        assert "not a valid http" in (await fetch(url)).text
    assert "depth" in (await fetch(await serve(page(b"<div>" * 50_000)))).text.lower()


async def test_size_is_limited_after_decompression(fetch, serve):
    packed = gzip.compress(b"line\n" * 4_000_000, 1)
    url = await serve(page(packed, "text/plain", **{"content-encoding": "gzip"}))
    text = (await fetch(url)).text
    assert "first 5,000,000 bytes" in text
    assert "Cut at 200,000" in text


async def test_time_is_limited_though_bytes_keep_coming(harness, serve):
    async def drip(request):
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(b"a")
            await asyncio.sleep(0.02)

    config = {"allow": ["127.0.0.1"], "fetch_timeout": 0.2}
    await harness.start(patch=[{"id": "tool-web", "config": config}])
    assert "time limit of 0.2 s" in (await harness.call("web_fetch", url=await serve(drip))).text


async def test_a_closed_network_closes_both_tools(harness, serve):
    seen = []
    allow = {"id": "tool-web", "config": {"allow": ["127.0.0.1"]}}
    await harness.start(patch=[allow, {"id": "sandbox-policy", "config": {"network": False}}])
    fetched = await harness.call("web_fetch", url=await serve(page(b"a", seen=seen)))
    assert "closed the network" in fetched.text
    assert "closed the network" in (await harness.call("web_search", queries=["a"])).text
    assert seen == []


async def test_through_the_command(cli, model, user, serve):
    user.write_patch("- {id: tool-web, config: {allow: [127.0.0.1]}}")
    model.script = [call("web_fetch", url=await serve(page(b"<h2>News</h2>"))), "Done."]
    assert (await asyncio.to_thread(cli.headless, "Go.")).code == 0
    assert model.last.last_result.endswith("## News")
