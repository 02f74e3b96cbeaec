import pytest

from dsh.agent import Agents
from dsh.commands import Commands
from dsh.core import ConfigError
from dsh.presets import Presets
from dsh.tools import Tools

GREET = '''
from dsh.agent import Agent, agent_created
from dsh.core import Context, plugin
from dsh.tools import Tools

@plugin
def greet(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx)
    async def hello() -> str:
        """Greet."""
        return "hi"

    @ctx.on(agent_created)
    async def welcome(agent: Agent) -> None:
        agent.notify("welcome")
'''


@pytest.fixture
def reviewer(user):
    user.write(user.dsh_home / "presets/greet.py", GREET)
    text = """
        description: Reads only.
        prompt: You review code.
        tools: [read, "g*p", hello]
        rows:
          - {id: greet, name: ./greet.py}
    """
    return user.write(user.dsh_home / "presets/reviewer.yml", text)


def offered(harness, agent):
    return set(harness.get(Tools).offered(agent.ctx))


async def test_sessions_of_one_process_differ(harness, model, user, reviewer):
    await harness.start()
    plain, presets = harness.agent, harness.get(Presets)
    assert ("reviewer", "Reads only.") in presets.list()
    assert not [it for it in harness.host.tree.mounts if it.startswith("preset-")]
    other = await harness.new_agent()
    await presets.select(other, "reviewer")
    model.script = ["Ok."] * 2
    await other.run("Hi.")
    assert (set(model.last.tools), model.last.system) == (
        {"read", "grep", "hello"},
        "You review code.",
    )
    assert [it["data"]["text"] for it in harness.events("notice")] == ["welcome"]
    await plain.run("Hi.")
    assert "hello" not in model.last.tools
    assert "bash" in model.last.tools
    assert (presets.of(plain), presets.of(other)) == ("standard", "reviewer")


async def test_subagents_share_the_mode_and_a_resume_keeps_it(harness, model, reviewer):
    await harness.start()
    parent, agents = harness.agent, harness.get(Agents)
    early = await agents.create(parent=parent)
    await harness.get(Commands).run("/preset reviewer", parent, None)
    late = await agents.create(parent=parent)
    assert offered(harness, early) == offered(harness, late) == {"read", "grep", "hello"}
    model.script = ["Ok."]
    await harness.run("Hi.")
    await harness.start(agent=False)
    resumed = await harness.resume(parent.id)
    assert offered(harness, resumed) == {"read", "grep", "hello"}
    await harness.get(Presets).select(resumed, "standard")
    assert "bash" in offered(harness, resumed)


async def test_a_mode_still_restricts_after_its_plugin_restarts(harness, model, reviewer):
    await harness.start(flags={"--preset": "reviewer"})
    tree = harness.host.tree
    assert (await tree.update({"presets": tree.mounts["presets"].spec})).committed
    model.script = ["Ok."]
    await harness.run("Hi.")
    assert set(model.last.tools) == {"read", "grep", "hello"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool: [read]", "bad.yml:1: unknown key 'tool'"),
        ("tools: read", "bad.yml:1: `tools` must be a list"),
        ("tools: [reed]", "no tool 'reed'. Did you mean 'read'"),
        ("rows:\n  - id: tool-cod", "bad.yml:2: no installed plugin is named 'tool-cod'"),
        ("rows:\n  - {id: x, name: ./broken.py}", "cannot start.*ZeroDivisionError"),
    ],
)
async def test_a_broken_mode_is_explained_and_changes_nothing(harness, user, text, message):
    user.write(user.dsh_home / "presets/broken.py", "1 / 0")
    user.write(user.dsh_home / "presets/bad.yml", text)
    await harness.start()
    presets = harness.get(Presets)
    for _ in range(2):
        with pytest.raises(ConfigError, match=message):
            await presets.select(harness.agent, "bad")
    assert presets.of(harness.agent) == "standard"
    assert "bash" in offered(harness, harness.agent)


@pytest.mark.parametrize(
    ("name", "tools"), [("minimal", {"bash", "str_replace_editor"}), ("code", {"run_code"})]
)
def test_the_shipped_modes(cli, model, name, tools):
    model.script = ["Ok."]
    assert cli.headless("--preset", name, "Hi.").code == 0
    assert set(model.last.tools) == tools


def test_an_unknown_mode_is_a_usage_error(cli):
    result = cli.headless("--preset", "minimol", "Hi.")
    assert result.code == 2
    assert "Did you mean 'minimal'" in result.stderr


async def test_creator_adds_to_the_standard_tools(harness):
    await harness.start()
    standard = offered(harness, harness.agent)
    await harness.get(Presets).select(harness.agent, "creator")
    assert offered(harness, harness.agent) > standard
