"""Writes docs/catalog/ from the running tree. With --check, fails if it is stale."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "docs" / "catalog"


def generate(kind: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"], "PYTHONHASHSEED": "0"}
        command = [sys.executable, "-m", "dsh.launcher", "plugin", "catalog", kind]
        return subprocess.check_output(command, cwd=home, env=env, encoding="utf-8")


def main() -> int:
    stale: list[str] = []
    for kind in ("tools", "events", "services", "config"):
        path, text = FOLDER / f"{kind}.md", generate(kind)
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(path.name)
    if stale:
        print(f"Stale in docs/catalog: {', '.join(stale)}. Run: uv run nox -s catalogs")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
