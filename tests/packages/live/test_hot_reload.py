import asyncio
import gc
import os
import socket
import sys
import textwrap

import pytest

from dsh.agent import agent_request_error
from dsh.approval import DENY, ONCE, THIS_RUN, Decision, approval_request
from dsh.reload import Reloader, reload_pending
from dsh.testing import Failure, Hold, Reply, call, eventually
from dsh.tools import Tools

HEAD = """\
import asyncio, sys, time
from collections.abc import AsyncIterator
import attrs
from dsh.core import Context, event, plugin, service
from dsh.tools import Tools
"""


def source(body):
    return HEAD + textwrap.dedent(body)


def greeter(word, start="pass", name="greet"):
    return source(f'''
        @plugin
        async def {name}(ctx: Context, tools: Tools) -> None:
            @tools.register(ctx, name="{name}")
            async def tool() -> str:
                """Greet."""
                return "{word}"
            {start}
        ''')


@pytest.fixture
def reload(harness):
    return lambda: harness.get(Reloader).reload()


@pytest.fixture
def says(harness):
    async def says(tool="greet"):
        return (await harness.call(tool)).text

    return says


async def test_files_are_added_edited_and_removed(harness, user, reload, says):
    await harness.start()
    path = user.write_plugin("greet", greeter("one"))
    assert (await reload()).text == "Added greet."
    assert await says() == "one"

    times = path.stat()
    path.write_text(greeter("two"))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (await reload()).text == "Reloaded greet."
    assert await says() == "two"
    assert (await reload()).outcome == "unchanged"

    path.unlink()
    assert (await reload()).text == "Removed greet."
    assert "no tool" in await says()
    assert [e["data"]["outcome"] for e in harness.events("plugin/reload")] == ["committed"] * 3


@pytest.mark.parametrize(
    ("broken", "marker", "error"),
    [
        (greeter("new") + "def oops(:\n", "def oops", "SyntaxError"),
        (greeter("new") + "raise ValueError('at import')\n", "raise V", "ValueError: at import"),
        (greeter("new") + "sys.exit(3)\n", "sys.exit", "SystemExit: 3"),
        (greeter("new") + "while True: pass\n", "while True", "still running"),
        (greeter("new", "1 / 0"), "1 / 0", "ZeroDivisionError"),
        (greeter("new", "sys.exit(1)"), "sys.exit", "SystemExit"),
        (greeter("new", "await asyncio.Event().wait()"), "await asyncio", "still starting"),
        (greeter("new", "time.sleep(999)"), "time.sleep", "TimeLimit"),
    ],
    ids=["syntax", "raises", "exits", "spins", "start", "start-exits", "waits", "blocks"],
)
async def test_a_broken_version_rolls_back(harness, user, reload, says, broken, marker, error):
    path = user.write_plugin("greet", greeter("old"))
    await harness.start()
    harness.host.tree.time_limit = 0.5
    path.write_text(broken)
    report = await reload()
    line = next(n for n, text in enumerate(broken.splitlines(), 1) if marker in text)
    assert report.outcome == "rolled-back"
    assert f"{path}:{line}" in report.text
    assert error in report.text
    assert await says() == "old"

    harness.host.tree.time_limit = 10
    path.write_text(greeter("mended"))
    assert (await reload()).succeeded
    assert await says() == "mended"


CONFIGURED = source('''
    @attrs.frozen
    class Config:
        word: str = "default"

    @plugin
    def greet(ctx: Context, tools: Tools, config: Config) -> None:
        @tools.register(ctx)
        async def greet() -> str:
            """Greet."""
            return config.word
    ''')


async def test_patches_apply_live_and_bad_ones_roll_back(harness, user, reload, says):
    user.write_plugin("greet", CONFIGURED)
    await harness.start()
    user.write_patch("- id: greet\n  config: {word: hi}\n")
    assert (await reload()).rows == ("greet",)
    assert await says() == "hi"
    for patch, expected in [
        ("- id: greet\n  config:\n    wrod: x\n", "patch.yml:3: unknown key 'wrod'"),
        ("- id: greet\n  config: {word: 3}\n", "expected a text"),
        ("- id: gret\n", "Did you mean 'greet'"),
        ("- id: [\n", "not valid YAML"),
        ("- {id: tools, disabled: true}\n", "would be left waiting"),
        ("- {id: agent-loop, disabled: true}\n", "needs 'loop'"),
    ]:
        user.write_patch(patch)
        report = await reload()
        assert (report.outcome, await says()) == ("rolled-back", "hi")
        assert expected in report.text


async def test_one_bad_plugin_undoes_the_whole_save_but_not_later_ones(harness, user, says):
    first = user.write_plugin("first", greeter("1", name="first"))
    second = user.write_plugin("second", greeter("1", name="second"))
    await harness.start()
    engine = harness.get(Reloader).engine
    first.write_text(greeter("2", name="first"))
    second.write_text(greeter("2", "1 / 0", name="second"))
    assert (await engine.reload([first, second])).outcome == "rolled-back"
    assert (await says("first"), await says("second")) == ("1", "1")

    third = user.write_plugin("third", greeter("1", name="third"))
    assert (await engine.reload([third])).text == "Added third."

    second.write_text(greeter("2", name="second"))
    assert (await engine.reload([second])).succeeded
    assert (await says("first"), await says("second")) == ("2", "2")


async def test_a_broken_new_file_does_not_block_patches(harness, user, says):
    user.write_plugin("greet", CONFIGURED)
    await harness.start()
    engine = harness.get(Reloader).engine
    draft = user.write_plugin("draft", "def (")
    assert (await engine.reload([draft])).outcome == "rolled-back"
    patch = user.write_patch("- id: greet\n  config: {word: hi}\n")
    assert (await engine.reload([patch])).succeeded
    assert await says() == "hi"
    draft.write_text(greeter("done", name="draft"))
    assert (await engine.reload([draft])).text == "Added draft."


COUNTER = source("""
    @service("counter")
    class Counter:
        def next(self) -> int:
            return 1

    @event("counter/read", "emit")
    def read(value: int) -> None: ...

    @plugin
    def counter() -> Counter:
        return Counter()
    """)
USER_OF_COUNTER = source('''
    from .counter import Counter, read

    @plugin
    def count(ctx: Context, tools: Tools, counter: Counter) -> None:
        first = counter.next()

        @ctx.on(read)
        def listen(value: int) -> None: ...

        @tools.register(ctx)
        async def count() -> str:
            """Count."""
            return f"{first} {isinstance(counter, Counter)}"
    ''')


async def test_importers_reload_with_a_users_contract(harness, user, reload, says):
    path = user.write_plugin("counter", COUNTER)
    dependent = user.write_plugin("count", USER_OF_COUNTER)
    await harness.start()
    path.write_text(COUNTER.replace("return 1", "return 2").replace("value: int", "value: int, b"))
    assert set((await reload()).rows) == {"counter", "count"}
    assert await says("count") == "2 True"

    for edit, expected in [
        (COUNTER.replace("def next", "def following"), f"{dependent}:11: AttributeError"),
        (COUNTER.replace("def read(value", "def read(other"), "only these parameters: other"),
        (COUNTER.replace("-> Counter:\n    return Counter()", "-> None: ..."), "left waiting"),
    ]:
        path.write_text(edit)
        report = await reload()
        assert report.outcome == "rolled-back"
        assert expected in report.text
        assert await says("count") == "2 True"


async def test_rolled_back_code_imports_its_own_version_lazily(harness, user, reload, says):
    package = user.dsh_home / "plugins" / "greet"
    package.mkdir(parents=True)
    lazy = greeter("x").replace('return "x"', "from .words import WORD; return WORD")
    (package / "__init__.py").write_text(lazy)
    (package / "words.py").write_text("WORD = 'old'")
    await harness.start()
    (package / "words.py").write_text("WORD = ")
    (package / "__init__.py").write_text(lazy + "1 / 0")
    assert (await reload()).outcome == "rolled-back"
    assert await says() == "old"
    (package / "words.py").write_text("WORD = 'new'")
    (package / "__init__.py").write_text(lazy)
    assert (await reload()).succeeded
    assert await says() == "new"


async def test_a_port_is_free_before_the_next_version_starts(harness, user, reload):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = source(f"""
        @plugin
        async def serve() -> AsyncIterator[None]:
            def answer(reader, writer):
                writer.write(b"one")
                writer.close()
            async with await asyncio.start_server(answer, "127.0.0.1", {port}):
                yield
                await asyncio.sleep(0.05)
        """)
    path = user.write_plugin("serve", server)
    await harness.start()
    path.write_text(server.replace('b"one"', 'b"two"'))
    assert (await reload()).succeeded
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    assert await reader.read() == b"two"
    writer.close()


async def test_state_is_handed_forward_and_back(harness, user, reload, says):
    keeper = greeter("x", "seen = ctx.keep('seen', list)").replace(
        'return "x"', "seen.append(1); return str(len(seen))"
    )
    path = user.write_plugin("greet", keeper)
    await harness.start()
    assert await says() == "1"
    path.write_text(keeper + "# edited")
    assert (await reload()).succeeded
    assert await says() == "2"
    path.write_text(keeper.replace("list)", "list); 1 / 0"))
    assert not (await reload()).succeeded
    assert await says() == "3"


async def test_a_failed_rollback_is_said_plainly(harness, user, reload):
    once = greeter(
        "x", "assert not ctx.keep('runs', list), 'twice'; ctx.keep('runs', list).append(1)"
    )
    path = user.write_plugin("greet", once)
    await harness.start()
    path.write_text(once + "# edited")
    report = await reload()
    assert report.outcome == "broken"
    assert "So did the rollback" in report.text


async def test_a_reload_waits_for_the_step_and_the_turn_goes_on(harness, user, model, reload):
    path = user.write_plugin("greet", greeter("old"))
    await harness.start()
    pending = []
    harness.ctx.on(reload_pending)(lambda blockers: pending.extend(blockers))
    hold = Hold()
    model.script = [Reply(calls=[call("greet")], hold=hold), call("greet"), "done"]
    turn = asyncio.create_task(harness.run("go"))
    await hold.reached()
    path.write_text(greeter("new"))
    reloading = asyncio.create_task(reload())
    await eventually(lambda: pending)
    assert harness.agent.id in pending[0]
    hold.release()
    assert (await turn).answer == "done"
    assert (await reloading).succeeded
    assert list(model.last.results.values()) == ["old", "new"]
    assert model.last.extends(model.requests[0])


async def test_a_retry_goes_on_with_what_was_reloaded_meanwhile(harness, user, model, reload):
    model.script = [Failure(429, "slow down", {"retry-after": "0"}), "done"]
    await harness.start()

    @harness.ctx.on(agent_request_error, priority=1)
    async def wait():
        user.write_patch([{"id": "tools", "config": {"timeout": 99}}])
        async with harness.host.gate.paused():
            assert (await reload()).outcome == "committed"

    assert (await harness.run("go")).succeeded
    assert model.last.tools == model.requests[0].tools


async def test_calls_after_an_approval_go_on_with_what_was_reloaded(harness, user, model, reload):
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It must."}
    calls = [call("bash", command="echo one", **wider), call("bash", command="echo two")]
    model.script = [Reply(calls=calls), "done"]
    await harness.start()

    @harness.ctx.on(approval_request)
    async def answer():
        user.write_patch([{"id": "tools", "config": {"timeout": 99}}])
        assert (await reload()).outcome == "committed"
        return Decision(ONCE)

    assert (await harness.run("go")).succeeded
    assert [it.split()[0] for it in model.last.results.values()] == ["one", "two"]


async def test_a_presets_shell_outlives_a_reload_of_presets(harness, user, model, reload):
    model.script = [call("bash", command="x=41"), "set", call("bash", command="echo $x"), "read"]
    await harness.start(flags={"--preset": "minimal"})
    await harness.run("go")
    user.write_patch([{"id": "presets", "config": {"default": "minimal"}}])
    assert (await reload()).text == "Reloaded presets."
    await harness.run("again")
    assert model.last.last_result.startswith("41")


LOOP = source("""
    from dsh.agent import Loop, begin_step, end_step
    from dsh.request import Requests

    @plugin
    def mine(requests: Requests, tools: Tools) -> Loop:
        class Mine:
            async def step(self, agent):
                # first
                if await begin_step(agent):
                    # begun
                    reply = await requests.ask(agent)
                    # asked
                    async with tools.pool(agent) as pool:
                        await pool.run(reply.calls)
                    await end_step(agent)
        return Mine()
    """)


async def test_a_broken_stand_in_does_not_block_later_saves(harness, user, reload):
    await harness.start()
    await reload()
    user.write_patch([{"id": "agent-loop", "name": user.write(user.dsh_home / "mine.py", "(")}])
    assert (await reload()).outcome == "rolled-back"
    other = user.write_plugin("other", greeter("other"))
    assert (await harness.get(Reloader).reload([other])).text == "Added other."


@pytest.mark.parametrize(
    ("by", "place"), [("patch", "# first"), ("edit", "# begun"), ("patch", "# asked")]
)
async def test_a_loop_whose_step_raises_rolls_back(harness, user, model, reload, by, place):
    path = user.write(user.dsh_home / "mine.py", LOOP)
    patch = [{"id": "agent-loop", "name": path}]
    user.write_patch(patch if by == "edit" else [])
    model.script = [call("glob", pattern="*"), "done"]
    await harness.start()
    assert (await reload()).outcome == "unchanged"
    path.write_text(LOOP.replace(place, "1 / 0"))
    user.write_patch(patch)
    assert (await reload()).outcome == "committed"

    assert (await harness.run("go")).answer == "done"
    assert model.last.user_texts.count("go") == 1
    assert f"{path}:" in harness.events("plugin/reload")[-1]["data"]["text"]
    other = user.write_plugin("other", greeter("other"))
    assert (await harness.get(Reloader).reload([other])).text == "Added other."
    path.write_text(LOOP + "# mended")
    assert (await harness.get(Reloader).reload([path])).text == "Reloaded agent-loop."
    assert harness.host.tree.mounts["agent-loop"].spec.row.path == path


async def test_workspace_source_needs_approval_of_each_content(harness, user, reload, says):
    path = user.write("greet.py", greeter("one"))
    patch = [{"insert": [{"id": "greet", "name": str(path)}]}]
    user.write_patch(patch)
    await harness.start()
    path.write_text(greeter("two") + f"open({str(path.with_name('ran'))!r}, 'w').close()")
    assert (await reload()).outcome == "declined"
    assert await says() == "one"

    await harness.start(check=False)
    assert "--trust" in harness.host.tree.mounts["greet"].failure.message
    assert not path.with_name("ran").exists()

    answers, asked = [ONCE, THIS_RUN], []

    @harness.ctx.on(approval_request)
    async def approve(request):
        asked.append(request.detail)
        return Decision(answers.pop(0))

    for word in ("three", "four", "five"):
        path.write_text(greeter(word))
        assert (await reload()).succeeded
        assert await says() == word
    assert asked == [greeter("three"), greeter("four")]


@pytest.fixture
async def exposed(harness, user):
    """A plugin in the workspace, which has run once."""
    path = user.write("greet.py", greeter("one"))
    user.write_patch([{"insert": [{"id": "greet", "name": path}]}])
    await harness.start()
    return path


@pytest.mark.parametrize("restart", [False, True])
async def test_a_denied_file_is_not_asked_about_at_other_saves(harness, user, exposed, restart):
    exposed.write_text(greeter("unwanted"))
    if restart:
        await harness.start(check=False)
    asked, reloader = [], harness.get(Reloader)

    @harness.ctx.on(approval_request)
    async def deny(request):
        asked.append(request)
        return Decision(DENY)

    assert (await reloader.reload([exposed])).outcome == "declined"
    other = user.write_plugin("other", greeter("other", name="other"))
    assert (await reloader.reload([other])).text == "Added other."
    assert len(asked) == 1


async def test_an_edit_that_is_taken_back_needs_no_new_approval(harness, exposed, reload, says):
    @harness.ctx.on(approval_request)
    async def allow():
        return Decision(ONCE)

    exposed.write_text("def broken(:")
    assert (await reload()).outcome == "rolled-back"
    exposed.write_text(greeter("one"))
    assert (await reload()).outcome == "unchanged"
    await harness.start()
    assert await says() == "one"


async def test_an_editable_install_reloads(harness, user, reload, says, tmp_path, monkeypatch):
    project = tmp_path / "project"
    (info := project / "greetings-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: greetings\nVersion: 1\n")
    (project / "greetings.py").write_text(greeter("one"))
    monkeypatch.syspath_prepend(project)
    monkeypatch.delitem(sys.modules, "greetings", raising=False)
    await harness.start()
    (info / "entry_points.txt").write_text("[dsh.plugins]\ngreet = greetings:greet\n")
    user.write_patch("- insert: [{id: greet}]")
    assert (await reload()).text == "Added greet."
    (project / "greetings.py").write_text(greeter("two"))
    assert (await reload()).text == "Reloaded greet."
    assert await says() == "two"
    del sys.modules["greetings"]


async def test_many_reloads_leave_nothing_behind(harness, user, reload):
    template = greeter("{}", "ctx.spawn(asyncio.sleep(999)); ctx.enter(open(__file__)); {}")
    path = user.write_plugin("greet", template.format("0", "pass"))
    await harness.start()

    def census():
        gc.collect()
        tools = [it for it in gc.get_objects() if getattr(type(it), "__name__", "") == "Plugin"]
        offered = list(harness.get(Tools).offered(harness.ctx))
        return len(asyncio.all_tasks()), len(os.listdir("/dev/fd")), len(tools), offered

    await reload()
    before = census()
    for number in range(1, 31):
        path.write_text(template.format(number, "1 / 0" if number % 3 == 1 else "pass"))
        assert (await reload()).succeeded == (number % 3 != 1)
    await asyncio.sleep(0)
    assert census() == before
