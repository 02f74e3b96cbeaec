"""Checks that each distribution declares just what it imports, and keeps to the layout.

A dependency that is needed but never imported says why in a comment on its line.
"""

import ast
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

Providers = Mapping[str, set[str]]  # distributions, by the module that they provide


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def imports(folder: Path) -> Iterator[str]:
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def check_member(folder: Path, providers: Providers) -> Iterator[str]:
    text = (folder / "pyproject.toml").read_text()
    project = tomllib.loads(text)["project"]
    required = set(map(name_of, project.get("dependencies", ())))
    extras = project.get("optional-dependencies", {}).values()
    declared = required.union(*(map(name_of, extra) for extra in extras))
    used = {name_of(it) for it in re.findall(r'(?m)^\s+"([^"]+)",\s+#', text)}
    parts = (name.split(".") for name in imports(folder / "src"))
    for module in sorted({".".join(it[:2]) if it[0] == "dsh" else it[0] for it in parts}):
        candidates = providers.get(module, {name_of(module)})
        if module not in sys.stdlib_module_names and project["name"] not in candidates:
            used |= candidates
            if not candidates & declared:
                yield f"imports {module}, so it must declare {' or '.join(sorted(candidates))}"
    for name in sorted(required - used):
        yield f"declares {name}, but does not import it"
    if not any(folder.glob("src/dsh/*/py.typed")):
        yield "ships no py.typed"
    if (folder / "src/dsh/__init__.py").exists():
        yield "has dsh/__init__.py, which would hide the rest of the namespace"


def check(root: Path) -> Iterator[str]:
    config = tomllib.loads((root / "pyproject.toml").read_text())
    patterns = config["tool"]["uv"]["workspace"]["members"]
    files = sorted(file for it in patterns for file in root.glob(f"{it}/pyproject.toml"))
    members = {it.parent: tomllib.loads(it.read_text())["project"]["name"] for it in files}
    providers = {module: set(map(name_of, it)) for module, it in packages_distributions().items()}
    for folder, name in members.items():
        providers |= {f"dsh.{package.name}": {name} for package in folder.glob("src/dsh/*")}
    for folder in members:
        yield from (f"{folder.relative_to(root)} {it}" for it in check_member(folder, providers))

    extras = config["project"].get("optional-dependencies", {}).values()
    for requirement in chain(config["project"]["dependencies"], *extras):
        if requirement.startswith("dsh") and " @ {root:uri}/" not in requirement:
            yield f"pyproject.toml would look {requirement} up in an index. Give its path"
    for file in (*root.glob("core/src/**/*.py"), *root.glob("core/*.*")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if "agent" in line.lower():
                yield f'{file.relative_to(root)}:{number}: the kernel does not know of an "agent"'


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(__file__).resolve().parents[1])) or None)
