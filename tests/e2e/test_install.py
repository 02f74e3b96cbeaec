"""Each way to install gives a `dsh` that works with the checkout gone, from our own members."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from dsh.testing import Cli, call

pytestmark = pytest.mark.counterpart
ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(install, tmp_path):
    """The working tree as a fresh clone would have it."""
    folder = tmp_path / "clone"
    listed = install.run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        install.run(*git, *command, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["uv folder", "uv git", "pip folder", "pip git", "pip wheels"])
def test_installed_command_works_without_the_checkout(way, clone, install, tmp_path, user, model):
    tool, source = way.split()
    standard = tomllib.loads((clone / "pyproject.toml").read_text())["project"]["dependencies"]
    targets = [f"git+{clone.as_uri()}" if source == "git" else clone]
    if source == "wheels":
        install.run(sys.executable, "-m", "nox", "-s", "build", cwd=clone)
        targets = sorted(clone.glob("dist/*.whl"))
    if tool == "uv":
        venv, programs = tmp_path / "tools/dsh", tmp_path / "bin"
        places = {"UV_TOOL_DIR": str(venv.parent), "UV_TOOL_BIN_DIR": str(programs)}
        install.run("uv", "tool", "install", *targets, env=places, cwd=tmp_path)
    else:
        venv, programs = tmp_path / "venv", tmp_path / "venv/bin"
        install.run(sys.executable, "-m", "venv", venv)
        install.run(programs / "pip", "install", "--no-compile", *targets, cwd=tmp_path)
    shutil.rmtree(clone)

    # An installer writes direct_url.json for all that it did not find in an index.
    ours = {
        it.name.partition("-")[0]: it for it in venv.glob("lib/*/site-packages/dsh_*.dist-info")
    }
    assert set(ours) == {it.partition(" ")[0].replace("-", "_") for it in standard}
    for record in ours.values():
        assert "file://" in json.loads((record / "direct_url.json").read_text())["url"]

    user.write("a.txt", "needle\n")
    model.script = [call("grep", pattern="needle"), call("bash", command="echo $((40+2))"), "ok"]
    cli = Cli(user, programs / "dsh")
    result = cli.headless("Look.", env={"PATH": "/usr/bin:/bin"})
    cli.close()
    assert (result.code, result.stdout) == (0, "ok\n"), result.stderr
    found, computed = model.last.results.values()
    assert "a.txt" in found
    assert "42" in computed
