"""Writes the generated docs from the running tree. With --check, fails if any is stale."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def dsh_plugin(*arguments: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"], "PYTHONHASHSEED": "0"}
        command = [sys.executable, "-m", "dsh.launcher", "plugin", *arguments]
        return subprocess.check_output(command, cwd=home, env=env, encoding="utf-8")


def spine() -> Iterator[str]:
    """The app of the headless profile, and all that it leads to."""
    rows = json.loads(dsh_plugin("list", "--json"))
    providers = {row["provides"]: row for row in rows if row["state"] == "active"}
    queue = [providers["app"]]
    yield "flowchart LR"
    for row in queue:
        for need in row["needs"]:
            if provider := providers.get(need.rstrip("?~")):
                arrow = "-.->" if need[-1] in "?~" else "-->"
                yield f"  {row['id']} {arrow} {provider['id']}"
                queue += [] if provider in queue else [provider]


def pages() -> Iterator[tuple[Path, str]]:
    for kind in ("tools", "events", "services", "config"):
        yield DOCS / "catalog" / f"{kind}.md", dsh_plugin("catalog", kind)
    text = (page := DOCS / "architecture.md").read_text(encoding="utf-8")
    graph = "\n".join(["```mermaid", *spine(), "```"])
    yield page, re.sub(r"(?s)```mermaid\n.*?```", lambda _: graph, text)


def main() -> int:
    stale: list[str] = []
    for path, text in pages():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(path.name)
    if stale:
        print(f"Stale in docs: {', '.join(stale)}. Run: uv run nox -s catalogs")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
