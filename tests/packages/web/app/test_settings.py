import json
import stat
import sys
from pathlib import Path


async def test_the_first_run_asks_for_a_key_and_never_shows_it(site, model, user, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    model.script = ["Hello."]
    await site.start()
    tab = await site.tab()
    assert all(it in tab.text for it in ("Welcome to dsh", str(user.workspace)))
    fields = await tab.form("settings.model") | {"provider": "openai", "model": "gpt-x"}
    assert "no API key" in await site.refusal("chat.send", session=fields["session"], text="Hi")
    assert "needs an API key" in await site.refusal("settings.model", **fields)
    await site.act("settings.model", key=model.key, **fields)
    await tab.shows("Welcome to dsh", False)
    chat, _ = await site.chat("Hi")
    await chat.shows("Hello.")
    assert model.last.model == "gpt-x"
    assert stat.S_IMODE((user.dsh_home / "credentials.yml").stat().st_mode) == 0o600
    await (await tab.go("/settings?key=OPENAI_API_KEY")).shows("OPENAI_API_KEY Stored")
    assert model.key not in str(tab.frames + chat.frames)
    await site.act("settings.key", name="OPENAI_API_KEY")
    await tab.shows("OPENAI_API_KEY Add a key")


async def test_a_provider_can_be_added_and_used_at_once(site, model):
    model.script = ["From mine."]
    await site.start()
    assert "http://" in await site.refusal("settings.provider", name="mine", url="here")
    await site.act("settings.provider", name="mine", url=f"{model.url}/v1", key=model.key)
    await site.act("settings.model", provider="mine", model="m1")
    tab, _ = await site.chat("Hi")
    await tab.shows("From mine.")
    assert model.last.model == "m1"


async def test_mcp_servers_are_edited_in_place_with_their_secrets_kept_here(site, user):
    notes = {"command": "notes", "env": {"NOTES": "s3cret"}, "disabled": True}
    path = user.write(
        user.dsh_home / "mcp.json", "\ufeff" + json.dumps({"x": 1, "mcpServers": {"a": notes}})
    )
    await site.start()
    tab = await site.tab("/settings?mcp=a")
    assert "(hidden)" in tab.text
    assert "s3cret" not in str(tab.frames)
    edited = json.dumps(notes | {"command": "notes2", "env": {"NOTES": "(hidden)"}})
    await site.act("settings.mcp", was="a", name="b", definition=edited)
    pasted = json.dumps({"mcpServers": {"c": {"command": "other", "disabled": True}}})
    await site.act("settings.mcp", name="", definition=pasted)
    for definition, reason in (
        ("{", "not valid JSON"),
        ("{}", "`command`"),
        (pasted, "already"),
        (edited, "nothing is stored"),
    ):
        assert reason in await site.refusal("settings.mcp", name="d", definition=definition)
    await site.act("settings.forget-mcp", name="c")
    assert json.loads(path.read_text()) == {
        "x": 1,
        "mcpServers": {"b": notes | {"command": "notes2"}},
    }

    for wrap in (lambda it: {"servers": it}, lambda it: it):
        path.write_text(json.dumps(wrap({"a": notes})))
        await site.act("settings.mcp", name="b", definition=json.dumps(notes))
        assert json.loads(path.read_text()) == wrap({"a": notes, "b": notes})

    twice = '{"mcpServers": {"a": {"command": "one"}, "a": {"command": "two"}}}'
    path.write_text(twice)
    assert "twice" in await site.refusal("settings.mcp", name="b", definition=json.dumps(notes))
    assert path.read_text() == twice

    path.write_text("{broken")
    assert "mcp.json:1: not valid JSON" in await site.refusal("settings.forget-mcp", name="b")
    await (await tab.go("/settings")).shows("mcp.json:1: not valid JSON")
    assert path.read_text() == "{broken"


async def test_the_client_runs_what_settings_save_and_nothing_else_is_saved(site, user, model):
    user.write_patch([{"id": "mcp", "config": {"wait": 60}}])
    path = user.write(user.dsh_home / "mcp.json", '{"mcpServers": null}')
    model.script = ["Before.", "With.", "Without."]
    await site.start()
    tab, session = await site.chat("Hi")
    await tab.shows("Before.")
    for wrong, reason in (
        ({"command": "x", "args": "-y z"}, "args"),
        ({"url": "localhost/mcp"}, "http://"),
        ({"command": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE"),
    ):
        assert reason in await site.refusal("settings.mcp", name="a", definition=json.dumps(wrong))
    script = Path(__file__).parents[2] / "protocols/mcp_server.py"
    server = {"command": sys.executable, "args": ["-S", str(script), str(user.home / "pids")]}
    await site.act("settings.mcp", name="small", definition=json.dumps(server))
    await site.act("chat.send", session=session, text="Again")
    await tab.shows("With.")
    assert any(it.startswith("mcp__small__") for it in model.last.tools)
    await site.act("settings.forget-mcp", name="small")
    await site.act("chat.send", session=session, text="Once more")
    await tab.shows("Without.")
    assert not any(it.startswith("mcp__") for it in model.last.tools)

    path.write_text('{"mcpServers": {"byhand": {"url": "nowhere"}}}')
    await (await tab.go("/settings")).shows("byhand: its `url` must start with")


async def test_a_work_mode_is_checked_saved_offered_and_removed(site, user):
    await site.start()
    assert "tool" in await site.refusal("settings.preset", name="mine", source="tool: [read]")
    assert "letters" in await site.refusal("settings.preset", name="../x", source="tools: [read]")
    await site.act("settings.preset", name="mine", source="description: Mine.\ntools: [read]")
    assert "already" in await site.refusal("settings.preset", name="mine", source="")
    assert '<option value="mine"' in (await site.tab()).html
    assert "tools: [read]" in (await site.tab("/settings?preset=mine", "zh")).text
    assert "not one of your own" in await site.refusal("settings.forget-preset", name="minimal")
    await site.act("settings.forget-preset", name="mine")
    assert not any((user.dsh_home / "presets").iterdir())
