import asyncio
from typing import Literal

import pytest

from dsh.core import Context, Row, plugin
from dsh.llm import Image
from dsh.testing import call, eventually
from dsh.tools import ToolError, Tools, tools_pre_execute


@pytest.fixture
def trace():
    return []


@pytest.fixture
async def code(harness, trace):
    both = asyncio.Barrier(2)

    @plugin
    def samples(ctx: Context, tools: Tools) -> None:
        @tools.register(ctx, read_only=True)
        async def meet(name: str) -> str:
            """Returns once two calls are in it."""
            await both.wait()
            trace.append(name)
            return name

        @tools.register(ctx)
        async def change(name: str, how: Literal["up", "down"] = "up") -> str:
            """Changes something."""
            trace.append(f"{name} begins")
            await asyncio.sleep(0.01)
            trace.append(f"{name} ends")
            if name == "bad":
                raise ToolError("it broke.")
            return how

        @tools.register(ctx, name="odd-name", read_only=True)
        async def hang() -> str:
            """Never returns."""
            trace.append("hanging")
            try:
                return await asyncio.Future()
            finally:
                trace.append("stopped")

    limits = {"timeout": 0.5, "memory_mib": 32, "max_calls": 20}
    await harness.start(samples, "tool-code", Row("code-runtime", "code-runtime", limits))
    return lambda source: harness.call("run_code", code=source)


def inner(harness):
    return [it["data"]["message"] for it in harness.events("tool/code-dispatch")]


async def test_shows_what_is_printed_then_the_last_value(code):
    assert (await code("print('é', end='')\n{'a': [1, None]}")).text == 'é\n{"a":[1,null]}'
    assert (await code("{(1, 2): 3}")).text == '{"(1, 2)":3}'
    assert "no output" in (await code("x = 1")).text
    assert "NameError" in (await code("x")).text


async def test_safe_calls_overlap_and_others_are_barriers(code, trace):
    result = await code("await asyncio.gather(change('a'), meet('x'), meet('x'), change('b'))")
    assert result.text == '["up","x","x","up"]'
    assert trace == ["a begins", "a ends", "x", "x", "b begins", "b ends"]


async def test_inner_calls_pass_policies_and_are_logged(code, harness, trace):
    @harness.ctx.on(tools_pre_execute)
    async def deny(next, call):
        if call.arguments.get("name") == "secret":
            raise ToolError("not that one.")
        return await next(call)

    result = await code(
        "for arguments in [{'name': 'secret'}, {'nme': 'a'}, {'name': 'a', 'how': 'down'}]:\n"
        "    try: print(await change(**arguments))\n"
        "    except RuntimeError as error: print(error)"
    )
    denied, mistyped, done = result.text.split("\n")
    assert (denied, done) == ("change: not that one.", "down")
    assert "unknown parameter 'nme'" in mistyped
    assert trace == ["a begins", "a ends"]
    outer = harness.events("tool/call")[-1]["data"]["callId"]
    started = [it["data"] for it in harness.events("tool/code-dispatch-start")]
    assert [(it["parentId"], it["name"]) for it in started] == [(outer, "change")] * 3
    assert [it.get("isError", False) for it in inner(harness)] == [True, True, False]


async def test_a_failure_keeps_the_output_and_names_the_line(code):
    result = await code("print('before')\nawait change('bad')")
    assert result.is_error
    assert result.text.startswith("before\nError: Traceback")
    assert '"script", line 2' in result.text
    assert result.text.endswith("RuntimeError: change: it broke.")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("while True: pass", "time limit"),
        ("x = []\nwhile True: x.append('a' * 1000000)", "memory limit"),
        ("while True: await change('a')", "may make 20 calls"),
        ("def (", "SyntaxError"),
        ("open('a.txt', 'w').write('x')", "PermissionError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("await run_code('1')", "NameError"),
        ("await change('a', name='b')", "at most once"),
        ("await change(b'a')", "only JSON values"),
        ("change('bad')", "was not awaited, and failed"),
    ],
)
async def test_limits_and_mistakes_are_results(code, source, cause):
    result = await code(source)
    assert result.is_error
    assert cause in result.text
    assert (await code("1 + 1")).text == "2"


async def test_a_call_that_is_not_awaited_is_seen_through(code, trace):
    await code("change('a')\nNone")
    assert trace == ["a begins", "a ends"]


async def test_a_cancel_stops_and_closes_inner_calls(code, harness, model, trace):
    model.script = [call("run_code", code="print('so far')\nawait odd_name()")]
    harness.agent.followup("Go.")
    await eventually(lambda: trace)
    harness.agent.cancel()
    await harness.agent.idle()
    assert trace == ["hanging", "stopped"]
    assert "interrupted" in str(inner(harness)[-1])
    assert "so far" in str(harness.events("tool/result")[-1])


async def test_the_model_gets_one_tool_and_stubs_of_those_it_may_call(code, harness, model):
    harness.get(Tools).restrict(harness.agent.ctx, "test", lambda tool: tool.name != "meet")
    model.script = [call("run_code", code="await meet('x')"), "Done."]
    await harness.run("Go.")
    assert list(model.last.tools) == ["run_code"]
    assert "async def change(name: str, how: 'down'|'up' = 'up'):" in model.last.system
    assert "async def odd_name():" in model.last.system
    assert "meet" not in model.last.system
    assert "NameError" in model.last.last_result


async def test_images_of_inner_calls_come_with_the_result(code, harness):
    image = Image("0" * 64, "image/png")

    @harness.get(Tools).register(harness.ctx)
    async def look() -> Image:
        """Shows a picture."""
        return image

    assert (await code("await look()")).content[1:] == (image,)


def test_through_the_command(cli, model, user):
    user.write_patch("- insert: [{id: tool-code, config: {direct: true}}]")
    script = "try: await web_search([])\nexcept RuntimeError as error: print(error)"
    model.script = [call("run_code", code=script), "Done."]
    assert cli.headless("Go.")[:2] == (0, "Done.\n")
    assert model.last.last_result.startswith("web_search: give 1 to 4 queries")
    assert {"run_code", "web_search"} <= model.last.tools.keys()


def test_the_code_preset_with_the_standard_tools(cli, model, user):
    user.write("a.txt", "old\n")
    script = (
        "await read('a.txt')\nawait edit('a.txt', 'old', 'new')\n"
        "await asyncio.gather(bash('cat a.txt'), glob('*.txt'))"
    )
    model.script = [call("run_code", code=script), "Done."] * 2
    assert cli.headless("--preset", "code", "--plan", "Go.").code == 0
    assert "edit: " in model.last.last_result
    assert (user.workspace / "a.txt").read_text() == "old\n"
    assert cli.headless("--preset", "code", "Go.").code == 0
    assert list(model.last.tools) == ["run_code"]
    assert model.last.last_result == '["new","a.txt"]'


async def test_a_failure_that_the_script_never_saw_is_shown(code):
    result = await code("change('bad')\nawait change('a')")
    assert result.text == "up\n[1 of its calls failed, and it did not show why:\nchange: it broke.]"
    shown = await code("try: await change('bad')\nexcept RuntimeError as error: print(error)")
    assert shown.text == "change: it broke."


def test_a_work_mode_with_its_own_tools_calls_those_from_scripts(cli, model, user):
    user.write(user.dsh_home / "presets/few.yml", "tools: [read]\nrows: [{id: tool-code}]")
    user.write("a", "text")
    model.script = [call("run_code", code="print(await read('a')); await bash('true')"), "Done."]
    assert cli.headless("--preset", "few", "Go.").code == 0
    assert list(model.last.tools) == ["run_code"]
    assert model.last.last_result.startswith("1: text")
    assert "NameError" in model.last.last_result


def test_the_originals_variable_picks_the_mode(cli, model):
    model.script = ["Done."]
    assert cli.headless("Go.", env={"DSH_TOOLS_MODE": "both"}).code == 0
    assert {"run_code", "bash"} <= set(model.last.tools)
    wrong = cli.headless("Go.", env={"DSH_TOOLS_MODE": "cod"})
    assert (wrong.code, "native, code or both" in wrong.stderr) == (2, True)
