"""One suite for both ways to post: proxies, authorities, large bodies and broken connections."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlsplit

import pytest

from dsh.testing import call

pytestmark = pytest.mark.parametrize("row", ["llm-openai", "llm-anthropic"])


def lab(row, url, **more):
    patch = [{"id": row, "config": {"providers": {"lab": {"base_url": url, **more}}}}]
    return {"patch": [*patch, {"id": "llm-retry", "config": {"first_wait": 0, "retries": 1}}]}


async def start(harness, row, url, **more):
    await harness.start(**lab(row, url, **more), flags={"--model": "lab/any"})


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


@pytest.fixture
async def listen(model):
    model.key = None
    async with AsyncExitStack() as stack:

        async def listen(handle, **options):
            server = await asyncio.start_server(handle, "127.0.0.1", 0, **options)
            stack.callback(server.close)
            return server.sockets[0].getsockname()[1]

        yield listen


async def relay(port, reader, writer):
    inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(pipe(reader, inner_writer), pipe(inner_reader, writer))


async def test_a_proxy_and_a_private_authority(row, cli, model, user, listen, authority):
    certificate, context = authority
    port = await listen(lambda *ends: relay(urlsplit(model.url).port, *ends), ssl=context)
    tunnels = []

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).decode().lower())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(port, reader, writer)

    proxy = f"127.0.0.1:{await listen(tunnel)}"
    patch = lab(row, f"https://127.0.0.1:{port}", api_key_env="LAB_KEY")["patch"]
    user.write(user.dsh_home / "patch.yml", json.dumps(patch))
    # Proxy programs commonly set a SOCKS address beside the HTTP one.
    env = {"HTTPS_PROXY": f"http://me:word@{proxy}", "all_proxy": f"socks5://{proxy}"}
    env |= {"LAB_KEY": "key-of-the-lab", "no_proxy": "", "NO_PROXY": ""}

    def run(**more):
        return asyncio.to_thread(cli.headless, "Hi.", "--model", "lab/any", env=env | more)

    assert "SSL_CERT_FILE" in (await run()).stderr
    model.script = ["Hello."]
    result = await run(SSL_CERT_FILE=str(certificate))
    assert (result.code, result.stdout) == (0, "Hello.\n"), result.stderr
    assert tunnels[-1].startswith(f"connect 127.0.0.1:{port} ")
    assert "proxy-authorization: basic" in tunnels[-1]
    assert "key-of" not in "".join(tunnels)
    assert "proxy-authorization" not in str(model.last.headers).lower()


@pytest.mark.parametrize("bypass", ["", "example.test, 127.0.0.1"])
async def test_a_socks_proxy_is_refused_unless_bypassed(row, harness, model, monkeypatch, bypass):
    model.key, model.script = None, ["Hello."]
    monkeypatch.setenv("all_proxy", model.url.replace("http", "socks5"))
    monkeypatch.setenv("no_proxy", bypass)
    await start(harness, row, model.url)
    outcome = await harness.run("Hi.")
    assert outcome.succeeded if bypass else "cannot use a socks5 proxy" in str(outcome)


@pytest.mark.filterwarnings("error:Sending a large body")
async def test_a_large_body_arrives_whole(row, harness, model):
    model.key, model.script = None, ["Hello."]
    await start(harness, row, model.url, models={"any": {"context_window": 10**7}})
    text = "".join(f"{it} " for it in range(400_000)).strip()
    assert (await harness.run(text)).succeeded
    assert text in json.dumps(model.last.json)


async def test_a_server_that_stops_reading_is_given_up(row, harness, listen):
    held = []

    def deaf(_, writer):
        writer.transport.pause_reading()
        held.append(writer)

    url, models = f"http://127.0.0.1:{await listen(deaf)}", {"any": {"context_window": 10**8}}
    await start(harness, row, url, idle_timeout=0.2, models=models)
    assert "nothing came for 0.2 s" in str(await harness.run("word " * 2_000_000))
    for writer in held:
        writer.close()


async def test_a_kept_connection_that_is_dropped_costs_nothing(row, harness, model, listen):
    dropped = []

    async def drop_on_reuse(reader, writer):
        inner_reader, inner = await asyncio.open_connection("127.0.0.1", urlsplit(model.url).port)
        back, requests = asyncio.create_task(pipe(inner_reader, writer)), 0
        while data := await reader.read(1 << 16):
            if (requests := requests + data.startswith(b"POST ")) > 1:
                dropped.append(writer.transport.abort())
                break
            inner.write(data)
        inner.close()
        await back

    await start(harness, row, f"http://127.0.0.1:{await listen(drop_on_reuse)}")
    model.script = [call("glob", pattern="*"), "Hello."]
    assert (await harness.run("Hi.")).succeeded
    assert dropped
    assert len(model.requests) == 2
