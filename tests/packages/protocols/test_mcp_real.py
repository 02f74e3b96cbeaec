"""The npm reference servers, and a server on the official Python SDK."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from dsh.commands import Commands
from dsh.llm import Image
from dsh.testing import call, wait_until

pytestmark = pytest.mark.counterpart

PACKAGES = [f"@modelcontextprotocol/server-{it}@2026.8.31" for it in ("everything", "memory")]
# The reference server takes only a port, and would listen on every interface.
LOOPBACK = """
    const net = require("net"), listen = net.Server.prototype.listen;
    net.Server.prototype.listen = function (port, ...rest) {
        return listen.call(this, Number(port), "127.0.0.1", ...rest);
    };
"""
MODERN = """
    import sys
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("modern")

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return (ctx.headers or {}).get("x-word", "none")

    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
"""


@pytest.fixture
def programs(install):
    return install.npm(*PACKAGES) / "node_modules/.bin"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def serve(user, port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start(*argv):
        env = user.env | {"PORT": str(port), "NODE_OPTIONS": f"--require {preload}"}
        process = stack.enter_context(subprocess.Popen(argv, env=env))
        stack.callback(process.kill)
        wait_until(listens)
        return process

    preload = user.write(user.home / "loopback.cjs", LOOPBACK)
    with ExitStack() as stack:
        yield start


def configure(user, **servers):
    user.write_patch([{"id": "mcp", "config": {"wait": 60}}])
    user.write(user.dsh_home / "mcp.json", json.dumps({"mcpServers": servers}))


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
async def everything(request, programs, serve, port, user, harness, model):
    program, process = str(programs / "mcp-server-everything"), None
    if request.param == "stdio":
        configure(user, all={"command": program})
    else:
        process = serve(program, request.param)
        configure(
            user,
            all={"url": f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"},
        )
    model.script = ["Done."]
    await harness.run("Go.")
    return process


async def test_tools_images_resources_and_prompts(everything, harness, model):
    assert {"mcp__all__echo", "mcp__resources"} <= model.last.tools.keys()
    assert "is 5" in (await harness.call("mcp__all__get-sum", a=2, b="3")).text
    picture = await harness.call("mcp__all__get-tiny-image")
    assert [it.media_type for it in picture.content if isinstance(it, Image)] == ["image/png"]
    weather = await harness.call("mcp__all__get-structured-content", location="Chicago")
    assert "temperature" in json.loads(weather.text)
    listed = (await harness.call("mcp__resources")).text
    assert "demo://resource/dynamic/text/{resourceId}" in listed
    for kind in ("text", "blob"):
        read = await harness.call("mcp__resources", uri=f"demo://resource/dynamic/{kind}/1")
        assert read.text.startswith("Resource 1")
    assert (await harness.call("mcp__resources", uri="demo://nothing")).is_error
    model.script = [call("mcp__all__get-roots-list"), "Done."]
    await harness.get(Commands).run("/mcp__all__args-prompt Oslo", harness.agent, None)
    await harness.agent.idle()
    assert "weather in Oslo" in model.last.user_texts[-1]
    assert harness.agent.cwd in model.last.last_result


@pytest.mark.parametrize("everything", ["streamableHttp", "sse"], indirect=True)
@pytest.mark.parametrize("noticed", [True, False])
async def test_a_restarted_http_server_is_found_again(everything, serve, harness, noticed):
    everything.kill()
    everything.wait()
    if noticed:
        assert (await harness.call("mcp__all__echo", message="a")).is_error
    serve(*everything.args)
    if not noticed:
        await harness.call("mcp__all__echo", message="This may be lost with the old session.")
    assert (await harness.call("mcp__all__echo", message="b")).text == "Echo: b"


async def test_a_wrong_address_is_explained_without_its_key(programs, serve, port, user, harness):
    serve(str(programs / "mcp-server-everything"), "streamableHttp")
    url = f"http://127.0.0.1:{port}/wrong?key=hush"
    configure(user, one={"url": url}, two={"type": "sse", "url": url})
    await harness.start()
    state = await harness.get(Commands).run("/mcp", harness.agent, None)
    assert (state.count("HTTP 404"), "hush" in state) == (2, False)


def test_memory_lasts_from_one_task_to_the_next(programs, user, cli, model):
    env = {"MEMORY_FILE_PATH": str(user.home / "memory.jsonl")}
    configure(user, memory={"command": str(programs / "mcp-server-memory"), "env": env})
    entity = {"name": "Ada", "entityType": "person", "observations": ["likes 茶"]}
    model.script = [call("mcp__memory__create_entities", entities=[entity]), "Kept."]
    assert cli.headless("Remember.").stdout == "Kept.\n"
    model.script = [call("mcp__memory__search_nodes", query="Ada"), "Found."]
    assert cli.headless("Recall.").code == 0
    assert "likes 茶" in model.last.last_result


@pytest.mark.parametrize("http", [False, True])
async def test_the_newest_protocol_and_its_list_changes(http, serve, port, user, harness, model):
    script = str(user.write(user.home / "modern.py", MODERN))
    definition = {"command": sys.executable, "args": [script]}
    if http:
        serve(sys.executable, script, str(port))
        definition = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Word": "sent"}}
    configure(user, new=definition)
    model.script = [call("mcp__new__grow"), "Done."]
    await harness.run("Go.")
    assert model.last.last_result == ("sent" if http else "none")
    async with asyncio.timeout(60):  # over HTTP, the news may come after the result
        while "Tools: 2" not in await harness.get(Commands).run("/mcp", harness.agent, None):
            await asyncio.sleep(0.01)
    model.script = [call("mcp__new__grown"), "Done."]
    await harness.run("Go.")
    assert model.last.last_result == "new"
