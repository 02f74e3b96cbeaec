"""Each of dsh's own plugins is edited under the terminal app, while work of every kind is open."""

import importlib.util
import shutil
from pathlib import Path

from dsh.core import Home, Host, unit_name
from dsh.testing import call

FAILING_START = """
def _fail(**_):
    raise ValueError("on purpose")

for _it in list(globals().values()):
    if type(_it).__name__ == "Plugin":
        _it.function, _it.is_async = _fail, False
"""


def copy_plugins(user, checkout):
    """Returns one file of each package, in which its plugins are visible."""
    host = Host("terminal", home=Home(user.dsh_home))
    points = host.installed["dsh.plugins"]
    modules = {
        unit_name(module := points[row.name].module): module for row in host.rows(host.composition)
    }
    files = []
    for unit, module in modules.items():
        package, file = (Path(importlib.util.find_spec(it).origin) for it in (unit, module))
        shutil.copytree(package.parent, copy := checkout / unit.replace(".", "/"))
        files.append(copy / file.relative_to(package.parent))
    return files


def test_jobs_terminals_subagents_and_approvals_survive(tty, model, user, tmp_path):
    user.write_patch([{"id": "tool-terminal", "disabled": False}])
    files = copy_plugins(user, tmp_path / "checkout")
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It must."}
    job = "until [ -e go ]; do sleep 0.05; done; echo job$((1+1))"
    model.script = [
        call("bash", command=job, run_in_background=True),
        call("terminal_open"),
        call("terminal_send", sessionId="terminal-2", text="x=41"),
        call("subagent", description="d", prompt="Work.", run_in_background=False),
        call("bash", command="echo child$((2+2))", **wider),
        lambda request: request.last_result,
        call("terminal_send", sessionId="terminal-2", text="echo x$((x+1))"),
        call("write", file_path="go", content=""),
        call("job_output", job_id="bash-1", wait=True),
        *["All done."] * 2,
    ]
    terminal = tty("go on", env={"PYTHONPATH": str(tmp_path / "checkout")}, size=(120, 40))
    terminal.expect("Allow once")
    log = user.logs[0]

    def save(file, text):
        def reloads():
            return [it for it in log.read_text().splitlines() if '"plugin/reload"' in it]

        before = len(reloads())
        file.write_text(text)
        terminal.until(lambda: len(reloads()) > before, f"a reload of {file}")
        return reloads()[-1]

    committed = set()
    for file in files:
        edited = file.read_text() + "# edited\n"
        if "needs-restart" not in (report := save(file, edited)):
            assert '"committed"' in report
            assert '"rolled-back"' in save(file, edited + FAILING_START)
            committed.add(file.parent.name)
    assert committed >= {"terminal", "session_jsonl", "subprocess_local", "tool_subagent"}

    terminal.until(lambda: terminal.type("\r") or "All done." in terminal.text)
    results = "\n".join(model.last.results.values())
    for word in ("child4", "x42", "job2"):
        assert word in results
