import re
import socket
import sys
import urllib.error
import urllib.request

import aiohttp
import pytest

from dsh.testing import wait_until
from dsh.web import Web


async def status(site, path, method="GET", **options):
    async with site.http.request(method, f"{site.url}{path}", **options) as response:
        return response.status


async def test_every_action_and_the_socket_need_the_token(site):
    await site.start()
    actions = list(site.harness.get(Web).actions)
    assert "chat.send" in actions
    wrong = [{}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {site.token[:-1]}"}]
    for headers in [*wrong, {"Cookie": f"token={site.token}"}, {"Authorization": "Bearer é"}]:
        for action in [*actions, "login", "unknown"]:
            assert await status(site, f"/api/{action}", "POST", headers=headers, json={}) == 401
    assert await status(site, f"/api/chat.stop?token={site.token}", "POST", json={}) == 401
    for protocols in ([], ["dsh"], ["dsh", "guess"]):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await site.http.ws_connect(f"{site.url}/api/socket", protocols=protocols)


async def test_other_hosts_and_origins_are_refused_even_with_the_token(site):
    await site.start(flags={"--trusted-host": ("tunnel.test",)})
    port = int(site.url.rpartition(":")[2])

    async def login(**headers):
        return await status(site, "/api/login", "POST", headers=site.headers | headers)

    assert await login(Origin=site.url) == 200
    assert await login(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    assert await login(Host="tunnel.test", Origin="https://tunnel.test") == 200
    for origin in ("null", "http://other.test", f"http://127.0.0.1:{port + 1}"):
        assert await login(Origin=origin) == 403
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await site.http.ws_connect(
                f"{site.url}/api/socket", protocols=["dsh", site.token], origin=origin
            )
    for host in (f"other.test:{port}", f"127.0.0.1.other.test:{port}", "127.0.0.1"):
        assert await login(Host=host) == 403
        assert await status(site, "/", headers={"Host": host}) == 403


async def test_what_is_served_without_the_token_holds_no_data(site, model):
    model.script = ["An answer."]
    await site.start()
    tab, session = await site.chat("A private task")
    await tab.shows("An answer.")
    async with site.http.get(f"{site.url}/s/{session}") as response:
        page = await response.text()
    assert not any(it in page for it in (site.token, "private", str(site.harness.user.workspace)))
    assert not response.cookies
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert not re.search(r"unsafe|\*|https?:|data:", policy)
    assert await status(site, "/static/_/main.js") == 200
    for path in ("_/..%2F_access.py", "_/..%2Ftemplates%2Fshell.html", "nobody/main.js"):
        assert await status(site, f"/static/{path}") == 404


async def test_input_past_a_limit_or_of_the_wrong_shape_is_refused(site):
    await site.start()
    big = b" " * (1024**2 + 1)

    async def chunks():
        yield big

    for body, expected in ((big, 413), (chunks(), 413), (b"[" * 9999, 400), (b"\xff", 400)):
        found = await status(site, "/api/chat.stop", "POST", headers=site.headers, data=body)
        assert found == expected
    assert "session" in await site.refusal("chat.stop")
    assert "no session" in await site.refusal("chat.send", session="../x", text="hi")
    for message in ("x" * 20_000, "{", '{"type": "go", "url": "//other.test"}'):
        tab = await site.tab("/settings")
        await tab.socket.send_str(message)
        await tab.reader
        assert tab.socket.closed
    await (await site.tab("/nowhere")).shows("There is no page here")
    await (await site.tab("/s/missing")).shows("there is no session 'missing'")


async def test_a_link_alone_does_not_open_a_folder(site, user):
    await site.start()
    (other := user.folder / "other").mkdir()
    tab = await site.tab(f"/?workspace={other}")
    await tab.shows("is not open")
    assert not user.logs
    assert "not a folder" in await site.refusal("chat.open", workspace=f"{other}/missing")
    await tab.go((await site.act("chat.open", workspace=str(other)))["go"])
    await tab.shows(f"work on? {other}")


def post(url, secret):
    request = urllib.request.Request(url, b"{}", {"Authorization": f"Bearer {secret}"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code


def test_the_browser_is_opened_with_a_ticket_that_works_once(cli, user):
    noted = user.folder / "opened"
    script = user.write("browser.py", f"import sys; open({str(noted)!r}, 'w').write(sys.argv[1])")
    process = cli.start("web", "--port", "0", env={"BROWSER": f"{sys.executable} {script} %s"})
    process.expect("token=")
    url, token = re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)", process.stdout).groups()
    ticket = wait_until(lambda: noted.exists() and noted.read_text()).removeprefix(f"{url}/?token=")
    assert post(f"{url}/api/plugin.force", ticket) == 401
    assert token in post(f"{url}/api/login", ticket)
    assert post(f"{url}/api/login", ticket) == 401
    process.interrupt()
    assert process.wait() == (130, process.stdout, "")


def test_a_port_in_use_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli.run("web", "--no-open", "--port", str(taken.getsockname()[1]))
    assert result.code == 2
    assert "Address already in use. Choose another with --port." in result.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", ""])
def test_a_wildcard_address_is_refused_before_anything_listens(host):
    from dsh.core import ConfigError
    from dsh.web_server._access import Access, Keys

    with pytest.raises(ConfigError, match="every network"):
        Access(Keys(), host, ())
