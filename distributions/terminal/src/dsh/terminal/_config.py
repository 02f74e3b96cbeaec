"""The row's config, which is mostly the command line."""

from pathlib import Path

import attrs

from dsh.core import flag


@attrs.frozen
class Config:
    prompt: tuple[str, ...] = flag("prompt", default=(), nargs=-1, metavar="[PROMPT]")
    latest: bool = flag(
        "--continue", "-c", default=False, is_flag=True, help="Reopen this folder's last session."
    )
    resume: str | None = flag("--resume", "-r", default=None, metavar="ID", help="Reopen that one.")
    workspace: Path | None = flag(
        "--workspace", default=None, type=Path, metavar="DIR", help="The folder to work in."
    )
    bell: bool = True  # ring when an answer is needed, and when a long turn ends
