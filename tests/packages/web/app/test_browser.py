"""The real command, in a real Chromium."""

import base64
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from dsh.testing import Hold, Model, Reply, call, wait_until

pytestmark = pytest.mark.counterpart
WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It needs more."}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PANEL = '''
from dsh.core import Context, plugin
from dsh.web import Web

@plugin
def note(ctx: Context, web: Web) -> None:
    """DESCRIPTION"""
    @web.panel(ctx, "Note")
    def panel(visit) -> str:
        return """first version"""
'''
# Lets a test drop the page's socket, as a network would.
SPY = """
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); window.lastSocket = this; }
};
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(install):
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=install.apt("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def web(browser, cli):
    """Starts `dsh web`, and gives a page on it. A script error or a policy violation fails."""
    problems, contexts = [], []

    def note(message):
        if message.type == "error" and not re.search("Failed to load|WebSocket", message.text):
            problems.append(message.text)

    def start(*arguments, env=None, **options):
        process = cli.start("web", "--port", "0", "--no-open", *arguments, env=env)
        process.expect("token=")
        contexts.append(context := browser.new_context(**options))
        context.add_init_script(SPY)
        context.on("console", note)
        context.on("weberror", lambda it: problems.append(it.error))
        page = context.new_page()
        page.goto(re.search(r"http\S+", process.stdout)[0])
        expect(page.locator("#text")).to_be_attached()
        return page

    yield start
    for context in contexts:
        context.close()
    assert not problems


def send(page, text, key="Enter"):
    page.get_by_label("Message").fill(text)
    page.keyboard.press(key)


def visit(page, path):
    page.goto(re.sub(r"(?<=\d)/.*", path, page.url))
    expect(page.locator("main")).to_be_visible()


def test_a_whole_task_from_the_first_run_by_keyboard(web, model, user):
    user.write("a.py", "x = 1\n")
    model.script = [
        Reply("Looking.", [call("read", file_path="a.py")], reasoning="Read first."),
        call("edit", file_path="a.py", old_string="1", new_string="2"),
        *[call("bash", command="cp a.py b.py", **WIDER)] * 2,
        "It is **done**.",
    ]
    page = web(env={"DEEPSEEK_API_KEY": None})
    assert "token" not in page.url
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(f"{model.key}\n")
    expect(page.get_by_label("Message")).to_be_focused()
    page.keyboard.type("Change it\n")
    expect(page.locator(".diff .add")).to_contain_text("+x = 2")

    page.get_by_label("A note for the model").fill("Ask once more.")
    asked = page.locator(".prompt").get_attribute("id")
    page.keyboard.press("Enter")  # which must deny, not allow
    expect(page.locator(f".prompt:not(#{asked})")).to_be_visible()
    assert not (user.workspace / "b.py").exists()
    page.keyboard.press("Alt+a")
    expect(page.get_by_role("button", name="Allow once")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".reply strong")).to_have_text("done")
    assert (user.workspace / "b.py").read_text() == "x = 2\n"
    expect(page.locator(".sessions a")).to_contain_text("Change it")
    expect(page.get_by_label("Message")).to_be_focused()

    page.keyboard.type("/perm")
    expect(page.get_by_role("option", name="/permission")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.type("read-only\n")
    expect(page.get_by_label("Permission")).to_have_value("read-only")
    page.get_by_label("Permission").select_option("workspace-write")
    wait_until(lambda: user.events("permission/preset")[-1]["data"]["preset"] == "workspace-write")

    page.get_by_role("link", name="Trajectory").click()
    page.get_by_label("Play").click()
    expect(page.locator(".inspector h2")).to_contain_text("Step 5")
    page.keyboard.press("k")
    expect(page.locator(".inspector h2")).to_contain_text("Step 4")
    page.go_back()
    expect(page.locator(".reply strong")).to_be_visible()


def test_a_dropped_socket_a_reload_and_a_second_tab_lose_and_repeat_nothing(web, model, user):
    words = [f"w{number} " for number in range(400)]
    model.script = [Reply(words, pace=0.005, hold=(hold := Hold(300))), "Second."]
    page = web()
    send(page, "Count")
    expect(page.locator(".reply")).to_contain_text("w5")
    page.get_by_label("Message").fill("half a\nthought")
    page.evaluate("lastSocket.close()")
    expect(page.locator(".reply")).to_contain_text("w100")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("half a\nthought")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator(".reply")).to_contain_text("w290")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/api/chat.send", lose_the_reply, times=1)
    with page.expect_response("**/api/chat.send"):
        send(page, "Queued once", "Alt+Enter")
    hold.release()
    for tab in (page, other):
        expect(tab.locator(".reply")).to_have_text(["".join(words), "Second."])
        expect(tab.locator(".bubble")).to_have_text(["Count", "Queued once"])
    assert len(user.events("inbox/queued")) == 2


def test_escape_stops_and_a_refused_message_comes_back(web, model):
    model.script = [Reply(["Half ", "of ", "it"], hold=Hold(2))]
    page = web()
    send(page, "/nonsense words")
    expect(page.locator("#toasts")).to_contain_text("there is no command")
    expect(page.get_by_label("Message")).to_have_value("/nonsense words")
    page.get_by_label("Attach files").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": PNG}
    )
    expect(page.locator("#files")).to_have_text("a.png")
    send(page, "Go")
    expect(page.locator(".bubble img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".reply")).to_contain_text("Half")
    page.keyboard.press("Escape")
    expect(page.locator(".log")).to_contain_text("Interrupted.")


def test_a_plugin_appears_on_save_and_a_bad_edit_rolls_back(web, user):
    page = web()
    page.get_by_label("Message").fill("still here")
    user.write_plugin("note", PANEL)
    expect(page.locator(".rail")).to_contain_text("first version")
    user.write_plugin("note", PANEL.replace("-> None:", "-> None"))
    expect(page.locator(".log")).to_contain_text("SyntaxError")
    expect(page.locator(".rail")).to_contain_text("first version")
    user.write_plugin("note", PANEL.replace("first", "second"))
    expect(page.locator(".rail")).to_contain_text("second version")
    expect(page.get_by_label("Message")).to_have_value("still here")

    page.get_by_role("link", name="Plugins").click()
    expect(page.locator(".reload .tag")).to_have_text(["committed", "rolled-back", "committed"])
    page.locator("#node-tools").click()
    page.get_by_label("max_parallel").fill("several")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#configure .error")).to_contain_text("whole number")
    page.locator("#node-web-server").click()  # the page outlives a reload of its own server
    page.get_by_label("trusted_hosts").fill("[tunnel.test]")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#toasts")).to_contain_text("Reloaded web-server")
    page.locator("#node-note").click()
    page.get_by_role("button", name="Disable").click()
    expect(page.locator("#node-note")).to_have_class(re.compile("disabled"))


def test_markup_in_every_field_stays_text(web, model, user):
    with Model() as elsewhere:
        mark = f"\"'></textarea></title><img class=x src={elsewhere.url}><b class=x>X</b>"
        text = f"{mark} ![i]({elsewhere.url}/i) [l](javascript:a)\n\n```{mark}\n{mark}\n```"
        name = "\"'><img class=x src=x>"
        (folder := user.workspace / name).mkdir()
        user.write_plugin("note", PANEL.replace("first version", mark).replace("DESCRIPTION", mark))
        options = [{"label": mark, "description": mark}]
        question = {"id": mark, "question": mark, "header": mark, "options": options}
        calls = [
            call("write", file_path=name, content=mark),
            call("todo_write", todos=[{"content": mark, "status": "pending"}]),
            call(mark, **{mark: mark}),
            call(
                "bash",
                command=f"#{mark}",
                run_in_background=False,
                **WIDER | {"justification": mark},
            ),
            call("ask_user_question", questions=[question]),
        ]
        model.strict, model.script = False, [Reply(text, calls, mark), f"{text}\n\nThe end."]
        page = web("--workspace", folder)

        def check(selector):
            expect(page.locator(selector).first).to_contain_text("<img class=x")
            expect(page.locator(".x, img, a[href^=javascript], body script")).to_have_count(0)

        check(".hero")
        send(page, mark)
        check(".prompt.approval")
        page.get_by_label("A note for the model").fill(mark)
        page.get_by_role("button", name="Deny").click()
        check(".prompt fieldset")
        page.get_by_label("In your own words").fill(mark)
        page.get_by_role("button", name="Answer").click()
        expect(page.locator(".log")).to_contain_text("The end.")
        for selector in (".bubble", ".reasoning", ".reply", ".diff", ".todos", ".sessions", "h1"):
            check(selector)
        session = page.url.rpartition("/")[2]
        steps = f"/s/{session}/trajectory?step=1"
        for path, selector in {
            f"/s/{session}?rewind=1": ".changes",
            f"/s/{session}?dialog=delete": "dialog",
            f"/s/{session}?find=img": ".snippet",
            f"{steps}&q=img": ".rows",
            f"{steps}&row=call-2&tab=payload": ".inspector",
            f"{steps}&row=call-0&tab=result": ".inspector",
            f"{steps}&tab=changes": ".inspector",
            f"{steps}&tab=request": ".inspector",
            "/plugins?row=note": ".detail",
            f"/s/{name}": ".empty",
            f"/?workspace={name}": ".empty",
        }.items():
            visit(page, path)
            check(selector)
        assert elsewhere.connections == 0


def test_a_long_session_scrolls_back_to_its_start_and_keeps_its_place(web, model, cli):
    model.strict = False
    model.script = [
        *(Reply(f"s{n}.", [call("read", file_path=f"a{n}")]) for n in range(200)),
        "End.",
    ]
    cli.headless("The start")
    page = web()
    page.get_by_role("link", name="The start").click()
    expect(page.get_by_text("End.")).to_be_in_viewport()
    while not page.locator(".bubble").count():
        top = page.locator(".step .reply").first.inner_text()
        page.locator(".log").evaluate("log => log.scrollTo(0, 0)")
        expect(page.locator(".step .reply").first).not_to_have_text(top)
        expect(page.get_by_text(top, exact=True)).to_be_in_viewport()
    assert page.locator(".step").count() <= 120
    page.get_by_label("Go to the end").click()
    expect(page.get_by_text("End.")).to_be_in_viewport()


def test_a_narrow_chinese_screen_and_a_browser_without_the_token(web, browser, model):
    model.script = ["好的。"]
    page = web(locale="zh-CN", viewport={"width": 360, "height": 700})
    page.get_by_label("消息").fill("你好")
    page.get_by_label("发送").click()
    expect(page.locator(".reply")).to_have_text("好的。")
    chat = "/s/" + page.url.rpartition("/")[2]
    for path in (chat, f"{chat}/trajectory", f"{chat}/trajectory?step=1", "/plugins", "/settings"):
        visit(page, path)
        assert page.locator("main").evaluate("it => it.scrollWidth") <= 360, path
    page.get_by_role("button", name="导航").click()
    page.get_by_label("浅色或深色").click()
    page.get_by_role("button", name="English").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("Settings")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    stranger = browser.new_page()
    stranger.goto(page.url)
    expect(stranger.locator("#locked")).to_be_visible()
    expect(stranger.locator("main")).to_have_count(0)
    stranger.close()
