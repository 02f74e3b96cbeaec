"""The date, the system and the repository."""

import os
import sys
import time
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh.agent import Agent
from dsh.core import Context, plugin
from dsh.fs import FileSystem
from dsh.system_prompt import SystemPrompt

from ._files import project_root

_SYSTEMS = {"linux": "Linux", "darwin": "macOS"}


def _repository(cwd: str) -> str:
    if (root := project_root(cwd)) is None:
        return "Not a git repository."
    try:
        git = Path(root, ".git")
        if git.is_file():  # a worktree or a submodule
            git = Path(root, _first_line(git).removeprefix("gitdir: "))
        _, found, branch = _first_line(git / "HEAD").partition("ref: refs/heads/")
    except (OSError, ValueError):
        found = branch = ""
    return f"Git repository: {root}" + (f", on branch {branch}" if found else "")


def _first_line(path: Path) -> str:
    if not os.path.isfile(path):  # a pipe would block
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(1000).strip()


@plugin
def surroundings(ctx: Context, prompt: SystemPrompt) -> None:
    """Tells the model the date, the operating system and the git branch."""
    known = WeakKeyDictionary[Agent, tuple[int, str]]()  # looked up once a turn

    def machine(agent: Agent) -> str:
        if (fs := agent.ctx.get(FileSystem)) and not fs.world.local:
            return f"Your tools act on {fs.world.name}."
        if known.get(agent, (None,))[0] != (turn := agent.progress.turn):
            system = _SYSTEMS.get(sys.platform, sys.platform)
            known[agent] = (turn, f"System: {system}. {_repository(agent.cwd)}")
        return known[agent][1]

    # The day, not the hour: each change is one more message.
    prompt.fact(ctx, "date", lambda _: time.strftime("%A %Y-%m-%d, UTC%z"))
    prompt.fact(ctx, "machine", machine)
