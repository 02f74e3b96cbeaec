"""Writes a plugin package, and runs its tests on this dsh."""

import keyword
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from string import Template

import msgspec

from dsh.core import ConfigError, Home, Installed

from ._environment import host_distributions, install_into, own_sources

_TEMPLATES = Path(__file__).with_name("templates")


def write_package(
    folder: Path, name: str, description: str, source: str | None = None, test: str | None = None
) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise ConfigError(f"{name!r} cannot name a plugin. Use lower-case letters, digits and -.")
    home = Home()
    name = name.removeprefix("dsh-")
    host = host_distributions(home)
    if name in Installed(home)["dsh.plugins"] or f"dsh-{name}" in {*host, *own_sources(host)}:
        raise ConfigError(f"a plugin or package is named {name!r} already. Choose another name.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is there already. Name a new or empty folder.")
    word = name.replace("-", "_")
    values = {
        "name": name,
        "module": f"dsh_{word}",
        "function": f"{word}_plugin" if keyword.iskeyword(word) or word == "plugin" else word,
        "description": msgspec.json.encode(" ".join(description.split())).decode(),
    }

    def filled(template: str) -> str:
        return Template((_TEMPLATES / f"{template}.txt").read_text()).substitute(values)

    files = {
        "pyproject.toml": filled("pyproject.toml"),
        "README.md": filled("README.md"),
        f"src/dsh_{word}/__init__.py": source or filled("plugin.py"),
        "tests/conftest.py": filled("conftest.py"),
        f"tests/test_{word}.py": test or filled("test_mounts.py" if source else "test_plugin.py"),
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


def run_tests(folder: Path, arguments: Sequence[str]) -> int:
    """What the tests need and dsh lacks goes into a temporary folder."""
    try:
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{folder} is not a package with a pyproject.toml: {error}") from None
    host = host_distributions(Home())
    ours = {"dsh", *own_sources(host)}
    needed = [it for it in ("pytest", "pytest-asyncio") if it not in host]
    needed += project.get("project", {}).get("dependencies", [])
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "site")
        if needed:
            install_into(target, ["--", *needed], {*host, *ours}, ours)
        path = os.pathsep.join([str(folder.resolve() / "src"), str(target)])
        command = [sys.executable, "-m", "pytest", *arguments]
        return subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, check=False
        ).returncode
