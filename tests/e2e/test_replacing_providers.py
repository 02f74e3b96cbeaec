"""A patch alone puts a user's own provider in the place of each one of the standard set."""

import pytest

from dsh.agent import Agents
from dsh.core import Home, Host
from dsh.reload import Reloader
from dsh.testing import call

# It has the original's behaviour, but neither its class nor its module.
STAND_IN = """
import functools, inspect, os
from importlib.metadata import entry_points
from dsh.core import plugin

_original = entry_points(group="dsh.plugins")[{name!r}].load()


class Wrapper:
    def __init__(self, inner):
        vars(self)["_inner"] = inner

    def __getattr__(self, name):
        open(os.path.join({used!r}, _original.provides), "w").close()
        return getattr(self._inner, name)

    def __setattr__(self, name, value):
        setattr(self._inner, name, value)


@plugin
async def mine(**needs):
    made = _original.function(**needs)
    if inspect.isasyncgen(made):
        async for it in made:
            yield Wrapper(it)
    elif inspect.isgenerator(made):
        for it in made:
            yield Wrapper(it)
    else:
        yield Wrapper(await made if inspect.isawaitable(made) else made)


for _field in ("needs", "config", "context_parameter", "provided", "provides", "guard"):
    setattr(mine, _field, getattr(_original, _field))
"""


@pytest.fixture
def stand_ins(user):
    """The file for each provider's row."""
    (used := user.folder / "used").mkdir()
    host = Host("headless", home=Home(user.dsh_home))
    return {
        row.id: user.write(
            user.dsh_home / "mine" / f"my_{row.id.replace('-', '_')}.py",
            STAND_IN.format(name=row.name, used=str(used)),
        )
        for row, plugin, *_ in host.prepare(host.rows(host.composition))
        if plugin.provides
    }


def test_all_at_once_under_other_ids(cli, model, user, stand_ins):
    user.write("a.txt", "needle\n")
    off = [{"id": row, "disabled": True} for row in stand_ins]
    user.write_patch([*off, {"insert": [{"id": it.stem, "name": it} for it in stand_ins.values()]}])
    model.script = [
        call("subagent", description="d", prompt="Read it.", run_in_background=False),
        call("read", file_path="a.txt"),
        "A needle.",
        call("bash", command="echo $((40+2))"),
        "done",
    ]
    result = cli.headless("go")
    assert (result.code, result.stdout) == (0, "done\n"), result.stderr
    assert "warning" not in result.stderr
    delegated, computed = model.last.results.values()
    assert "A needle." in delegated
    assert "42" in computed
    used = {it.name for it in (user.folder / "used").iterdir()}
    assert used >= {"app", "loop", "llm", "http", "fs", "subprocess", "session-store", "subagents"}


async def test_each_in_a_running_tree(harness, model, user, stand_ins):
    model.script = lambda request: "done" if request.results else call("bash", command="echo hi")
    await harness.start(profile="headless")
    for row, file in stand_ins.items():
        user.write_patch([{"id": row, "name": file}])
        report = await harness.ctx.require(Reloader).reload()
        assert report.outcome == "committed", report.text
        assert harness.host.tree.mounts[row].spec.row.path == file
        agent = await harness.ctx.require(Agents).create()
        assert (await agent.run("go")).succeeded, row
        assert model.last.last_result.startswith("hi"), row
    assert not harness.failures
