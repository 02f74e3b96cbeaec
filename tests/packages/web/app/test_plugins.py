from pathlib import Path

from dsh.core import Host
from dsh.testing import call

GREETER = '''
from typing import Literal
import attrs
from dsh.core import Context, plugin
from dsh.web import Markup, ToolUse, Visit, Web

@attrs.frozen
class Config:
    word: str = "hello"
    times: int = 1
    loud: bool = False
    side: Literal["left", "right"] = "left"
    names: list[str] = attrs.field(factory=list)
    api_key: str = ""

@plugin
def greeter(ctx: Context, web: Web, config: Config) -> None:
    """Says a word."""
    if config.word == "crash":
        raise ValueError("not that word")

    @web.panel(ctx, "Greeting")
    def greeting(visit: Visit) -> str:
        return f"<{config.word}> {config.times} {config.loud} {config.side} {config.names}"

    @web.tool_renderer(ctx, "glob")
    def card(use: ToolUse) -> Markup:
        return Markup("<em>drawn for {}</em>").format(use.arguments["pattern"])
'''


async def test_a_saved_plugin_adds_a_panel_and_a_renderer_and_a_bad_edit_rolls_back(
    site, model, user
):
    model.script = [call("glob", pattern="<b>*"), "Done."]
    await site.start(watch=True)
    tab, _ = await site.chat("Look")
    await tab.shows("Done.")
    user.write_plugin("greeter", GREETER)
    await tab.shows("Greeting <hello> 1")
    assert "<em>drawn for &lt;b&gt;*</em>" in tab.html
    user.write_plugin("greeter", GREETER.replace('= "hello"', '= "crash"'))
    await tab.shows("not that word")
    assert "Greeting <hello> 1" in tab.text
    history = await site.tab("/plugins?view=history")
    assert all(it in history.text for it in ("rolled-back", "greeter.py:", "committed"))
    await site.act("plugin.disable", row="tool-web")  # the broken file does not stand in the way
    user.write_plugin("greeter", GREETER.replace("{config.times}", "{1 / 0}"))
    await tab.shows("ZeroDivisionError")
    assert "Done." in tab.text


async def test_a_form_configures_a_plugin_through_the_reload(site, user):
    user.write_plugin("greeter", GREETER)
    patch = user.write_patch("# mine\n- id: greeter\n  config: {api_key: sk-secret}\n")
    await site.start()
    chat, page = await site.tab(), await site.tab("/plugins?row=greeter")
    assert all(it in page.text for it in ("Says a word.", "web panel", "tool renderer glob"))
    assert "sk-secret" not in str(page.frames)
    config = {"word": "123", "times": "3", "loud": "true", "side": "right", "names": "- a\n- b"}
    await site.act("plugin.configure", row="greeter", config=config | {"api_key": "(hidden)"})
    await chat.shows("<123> 3 True right ['a', 'b']")
    assert "# mine" in (saved := patch.read_text())
    assert "sk-secret" in saved
    for field, text, reason in (
        ("times", "many", "whole number"),
        ("names", "[", "not valid YAML"),
        ("word", "crash", "not that word"),
    ):
        assert reason in await site.refusal("plugin.configure", row="greeter", config={field: text})
        assert patch.read_text() == saved
    await site.act("plugin.disable", row="greeter")
    await chat.shows("Greeting", False)
    await site.act("plugin.enable", row="greeter")
    await chat.shows("<123> 3")


async def test_the_graph_has_every_row_and_says_why_one_waits(site, user):
    user.write_plugin(
        "needy",
        """
        from dsh.core import plugin, service
        @service("calendar")
        class Calendar: ...
        @plugin
        def needy(calendar: Calendar) -> None: ...
        """,
    )
    await site.start(check=False)
    tab = await site.tab("/plugins")
    assert "no enabled row provides 'calendar'" in tab.text
    graph = tab.html
    for row in site.harness.get(Host).composition.rows:
        assert f'id="node-{row.id}"' in graph
        await tab.go(f"/plugins?view=history&row={row.id}")
        assert 'class="note error" role' not in tab.html, row.id
    for row, reason in (
        ("web-server", "this page needs"),
        ("web", "this page needs"),
        ("nope", "no plugin"),
    ):
        assert reason in await site.refusal("plugin.disable", row=row)
    assert not (user.dsh_home / "patch.yml").exists()


async def test_a_waiting_approval_and_its_tab_outlive_reloads(site, model):
    wider = {"sandbox_permissions": "danger-full-access", "justification": "Please."}
    run = call("bash", command="echo $((6*7))", **wider)
    model.script = [run, "Ran.", run, "Gave up."]
    await site.start()
    tab, session = await site.chat("Run it")
    asked = await tab.form("prompt.decide")
    await site.act("plugin.configure", row="llm-deepseek", config={"idle_timeout": "99"})
    tree = site.harness.host.tree
    for row in ("web-prompts", "web-chat", "web-logs", "tools", "session-index"):
        assert (await tree.update({row: tree.mounts[row].spec})).committed
    assert not tab.socket.closed
    assert "There is no page" not in str(tab.frames)
    await tab.shows("Allow bash?")
    await site.act("prompt.decide", choice="once", **asked)
    await tab.shows("Ran.")

    await site.act("chat.send", session=session, text="Again")
    await tab.shows("Allow bash?")
    await site.act("plugin.disable", row="web-prompts")
    await tab.shows("Gave up.")
    assert "nobody is here" in tab.text


async def test_the_example_in_the_manual_works(site, model, user):
    manual = (Path(__file__).parents[4] / "docs/web.md").read_text()
    user.write_plugin("step_counter", manual.split("```python\n")[1].split("```")[0])
    model.script = [call("glob", pattern="*.py"), "Done."]
    await site.start()
    tab, _ = await site.chat("Look")
    await tab.shows("Steps 2 so far")
    assert "Looked for *.py" in tab.text
