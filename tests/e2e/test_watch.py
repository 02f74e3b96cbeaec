import shutil
from pathlib import Path

import dsh.agent_defaults
import dsh.tools
from dsh.testing import Hold, Reply, call, wait_until

PLUGIN = '''
from dsh.core import Context, plugin
from dsh.tools import Tools

@plugin
def greet(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx)
    async def greet() -> str:
        """Greet."""
        return "WORD"
'''


def test_saves_change_a_running_turn(cli, model, user):
    holds = [Hold(), Hold(), Hold()]
    model.script = [*(Reply(calls=[call("greet")], hold=it) for it in holds), call("greet"), "done"]
    process = cli.start("headless", "--watch", "go")

    holds[0].wait()
    path = user.write_plugin("greet", PLUGIN.replace("WORD", "one"))
    process.expect("reload pending")
    holds[0].release()

    holds[1].wait()
    path.write_text("def broken(:")
    process.expect(f"{path}:1: SyntaxError")
    holds[1].release()

    holds[2].wait()
    waits = process.stderr.count("reload pending")
    (draft := path.with_name(".greet.tmp")).write_text(PLUGIN.replace("WORD", "two"))
    draft.replace(path)
    wait_until(lambda: process.stderr.count("reload pending") > waits)
    holds[2].release()

    assert process.wait().stdout == "done\n"
    assert list(model.last.results.values())[1:] == ["one", "one", "two"]
    outcomes = [event["data"]["outcome"] for event in user.events("plugin/reload")]
    assert outcomes == ["committed", "rolled-back", "committed"]


def test_a_replaced_folder_is_still_watched(tty, user, tmp_path):
    terminal = tty()
    terminal.expect("flash")
    folder = user.write_plugin("greet", PLUGIN).parent
    terminal.expect("Added greet.")
    (copy := tmp_path / "copy").mkdir()
    (copy / "greet.py").write_text(PLUGIN.replace("WORD", "one"))
    folder.rename(tmp_path / "old")
    copy.rename(folder)
    terminal.expect("Reloaded greet.")
    user.write_plugin("greet", PLUGIN.replace("WORD", "two"))
    terminal.expect("Reloaded greet.", times=2)


def test_our_own_plugins_reload_and_contracts_ask_for_a_restart(cli, model, user, tmp_path):
    checkout = tmp_path / "checkout" / "dsh"
    for module in (dsh.agent_defaults, dsh.tools):
        folder = Path(module.__file__).parent
        shutil.copytree(folder, checkout / folder.name)
    hold = Hold()
    model.script = [Reply(calls=[call("missing")], hold=hold), "done"]
    process = cli.start("headless", "--watch", "go", env={"PYTHONPATH": str(checkout.parent)})
    hold.wait()

    def contract_edit_is_seen():  # the watcher starts beside the first request
        with (checkout / "tools" / "_pool.py").open("a") as file:
            file.write("# edited\n")
        return "dsh.tools changed" in process.stderr

    wait_until(contract_edit_is_seen)
    persona = checkout / "agent_defaults" / "_persona.py"
    persona.write_text(persona.read_text().replace("You are dsh", "You are new"))
    process.expect("reload pending")
    hold.release()
    assert process.wait().code == 0
    assert model.last.system.startswith("You are new")
    assert user.events("request/header")[-1]["data"]["changed"] == ["prompt"]
