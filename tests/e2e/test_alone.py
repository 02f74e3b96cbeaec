"""Each distribution installs, and all of it imports, with only what it declares."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.counterpart
ROOT = Path(__file__).parents[2]
WORKSPACE = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["workspace"]
MEMBERS = sorted(
    file.parent
    for pattern in WORKSPACE["members"]
    for file in ROOT.glob(f"{pattern}/pyproject.toml")
    if str(file.parent.relative_to(ROOT)) not in WORKSPACE["exclude"]
)
LOAD = """
import importlib, importlib.metadata, json, sys
for module in sys.argv[2:]:
    importlib.import_module(module)
for point in importlib.metadata.distribution(sys.argv[1]).entry_points:
    point.load()
print(json.dumps([it.name for it in importlib.metadata.distributions()]))
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """One environment for all: `uv sync` removes what the next one does not declare."""
    return tmp_path_factory.mktemp("alone")


@pytest.mark.parametrize("folder", MEMBERS, ids=lambda it: it.name)
def test_a_distribution_needs_only_what_it_declares(folder, install, place):
    name = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["name"]
    sync = ["uv", "sync", "-q", "--frozen", "--no-compile-bytecode", "--python", sys.executable]
    only = ["--package", name, "--no-default-groups", "--all-extras"]
    install.run(*sync, *only, cwd=ROOT, env={"UV_PROJECT_ENVIRONMENT": str(place / "venv")})
    files = (it.relative_to(folder / "src") for it in folder.glob("src/**/*.py"))
    modules = [".".join(it.with_suffix("").parts).removesuffix(".__init__") for it in files]
    modules = [it for it in modules if not it.endswith(".__main__")]
    python = [place / "venv/bin/python", "-I", "-X", f"pycache_prefix={place / 'bytecode'}"]
    installed = json.loads(install.run(*python, "-c", LOAD, name, *modules, cwd=place))
    assert name in installed
    assert "nox" not in installed  # or this is the workspace's own environment
