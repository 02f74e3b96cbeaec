from dsh.core import Context, plugin
from dsh.testing import call
from dsh.tools import Tools

pytest_plugins = ["pytester"]


@plugin
def doubler(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx, read_only=True)
    async def double(n: int) -> int:
        """Double a number."""
        return 2 * n


async def test_the_harness_calls_tools_runs_turns_and_resumes(harness, model):
    await harness.start(doubler)
    assert (await harness.call("double", n=2)).text == "4"
    model.script = [call("double", n=4), "eight", "still here"]
    assert (await harness.run("go")).answer == "eight"
    await harness.resume()
    assert (await harness.run("again")).succeeded
    assert list(model.last.results.values()) == ["4", "8"]
    assert len(harness.events("turn/end")) == 2


def test_the_cli_runs_the_real_command(cli, model, user):
    model.script, model.aside_script = ["hello"], None
    result = cli.headless("hi")
    assert (result.code, result.stdout) == (0, "hello\n")
    assert user.events("turn/end")[0]["data"]["reason"] == {"kind": "completed"}


def test_a_refusal_fails_the_test_that_caused_it(pytester):
    pytester.makepyfile("""
        async def test_it(harness, model):
            model.key = "another"
            await harness.run("hi")
    """)
    result = pytester.runpytest_subprocess("-o", "asyncio_mode=auto")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["the model refused:", "401 *"])
