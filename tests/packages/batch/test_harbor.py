"""Harbor's own command runs a task on dsh, in a local environment."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from dsh.testing import Failure, Reply, call, wait_until

pytestmark = pytest.mark.counterpart
HERE = Path(__file__).parent
ROOT = HERE.parents[2]
INSTRUCTION = "--help: write 'hi' in $HOME's \"place\", `é`."


@pytest.fixture
def harbor(install, user):
    python = install.conda("python=3.12") / "bin/python"

    def make(folder):
        install.run("uv", "venv", "-q", "--no-config", "--python", python, folder)
        install.run("uv", "pip", "install", "-q", "--no-config", "-p", folder, "harbor==0.26.*")

    folder = install.once(["harbor", "0.26"], make)
    adapter = ["--no-deps", "--target", user.folder / "site", ROOT / "packages/batch/harbor"]
    install.run("uv", "pip", "install", "-q", "--no-config", "-p", folder, *adapter)
    user.write("task/instruction.md", INSTRUCTION)
    user.write("task/environment/Dockerfile", "FROM scratch\n")
    reward = '"$LOCAL_ROOT/logs/verifier/reward.txt"'
    user.write(
        "task/tests/test.sh", f"#!/bin/sh\ngrep -c hi hello > {reward} || echo 0 > {reward}\n"
    )
    installing = {k: v for k, v in install.env.items() if k.startswith(("UV_", "PIP_", "SSL_"))}
    env = {
        **installing,
        **user.env,
        "PATH": install.env["PATH"],
        "UV_CACHE_DIR": install.run("uv", "cache", "dir").strip(),
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LOCAL_ROOT": str(user.folder / "container"),
        "PYTHONPATH": os.pathsep.join([str(user.folder / "site"), str(HERE)]),
    }

    def run(*options, seconds=120):
        user.write("task/task.toml", f"[agent]\ntimeout_sec = {seconds}\n")
        command = [folder / "bin/harbor", "run", "-p", "task", "--env", "local_environment:Local"]
        command += ["--agent", "dsh.harbor:Dsh", "--model", "deepseek/deepseek-flash"]
        command += [word for it in options for word in ("--ak", it)]
        done = subprocess.run(
            command, cwd=user.workspace, env=env, capture_output=True, text=True, timeout=600
        )
        results = list(user.workspace.glob("jobs/*/task*/result.json"))
        assert len(results) == 1, done.stdout + done.stderr
        return json.loads(results[0].read_text()), results[0].parent

    return run


def test_harbor_installs_dsh_and_scores_its_work(harbor, install, model, user):
    dist = user.workspace / "dist"
    install.run("uv", "build", "-q", "--all-packages", "--wheel", "-o", dist, cwd=ROOT)
    standard = (ROOT / "pyproject.toml").read_text().partition("[project.optional")[0]
    for wheel in dist.glob("*.whl"):
        if f'"{wheel.name.partition("-")[0].replace("_", "-")} @' not in standard:
            wheel.unlink()
    user.write("lab.yml", "- {id: persona, config: {text: Be brief.}}")
    model.script = [
        Reply(calls=[call("bash", command="echo hi > hello")], prompt_tokens=900, output_tokens=20),
        Reply("Written.", prompt_tokens=1000, output_tokens=3),
    ]
    result, folder = harbor("patch=lab.yml", "disable_web_search=true")
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    spent = result["agent_result"]
    assert (spent["n_input_tokens"], spent["n_output_tokens"]) == (1900, 23)
    assert min(spent["n_cache_tokens"], spent["cost_usd"]) > 0
    assert (folder / "agent/answer.txt").read_text() == "Written.\n"
    assert INSTRUCTION in model.last.user_texts
    assert model.last.system.startswith("Be brief.")
    assert "web_fetch" not in model.last.tools
    assert not any(
        model.key.encode() in it.read_bytes() for it in folder.rglob("*") if it.is_file()
    )


def test_a_spent_budget_is_judged(harbor, cli, model):
    model.script = [call("bash", command="true")]
    result, _ = harbor(f"executable={cli.executable}", "max_steps=1")
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 0})


def test_a_failure_of_the_provider_is_an_exception(harbor, cli, model):
    model.script = [Failure(402, "no balance")]
    result, _ = harbor(f"executable={cli.executable}")
    assert "no balance" in result["exception_info"]["exception_message"]


def test_a_timeout_stops_dsh_and_keeps_its_usage(harbor, cli, model, user):
    model.script = [call("bash", command="echo $$ > pid; sleep 600")]
    result, _ = harbor(f"executable={cli.executable}", seconds=10)
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["agent_result"]["n_output_tokens"] > 0
    pid = (user.folder / "container/app/pid").read_text().strip()
    wait_until(lambda: not Path("/proc", pid).exists())
