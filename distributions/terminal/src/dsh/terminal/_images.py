"""Images that a message names by path, as typed or as a terminal pastes a dropped file."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from dsh.agent import Agent
from dsh.attachments import MAX_BYTES, Attachments
from dsh.core import DshError
from dsh.llm import Image

_SUFFIX = r"\.(?:png|jpe?g|gif|webp)"
_PATH = re.compile(
    rf"""(["'`])([^"'`\n]{{1,1000}}{_SUFFIX})\1|(?<!\S)((?:\\.|[^\s\\]){{1,1000}}{_SUFFIX})(?![A-Za-z0-9])""",
    re.IGNORECASE,
)


def image_paths(text: str, cwd: str) -> list[Path]:
    """Those that exist. A long text is a log or a listing, and the files in it are not meant."""
    found: dict[Path, None] = {}
    for _, quoted, bare in _PATH.findall(text) if len(text) < 4000 else ():
        name = quoted or re.sub(r"\\(.)", r"\1", bare).lstrip("@(")
        name = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
        if os.path.isfile(path := Path(cwd, os.path.expanduser(name))):
            found[path] = None
    return list(found)


def attach(agent: Agent, path: Path) -> Image:
    try:
        with path.open("rb") as file:
            return agent.ctx.require(Attachments).store(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise DshError(f"cannot read {path}: {error.strerror}.") from None
