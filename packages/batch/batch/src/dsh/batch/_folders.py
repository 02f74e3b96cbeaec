"""Folders that a batch makes for itself."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from dsh.core import ConfigError


def cache_folder(*parts: str) -> Path:
    """For copies of workspaces. Within a project, tools would find its git folder and settings."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    top = (caches / "dsh" / "batch").resolve()
    try:
        top.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(os.path.lexists(it / ".git") for it in top.parents):
            (top / ".git").touch()  # ends the search for a repository, as of the user's dotfiles
        (folder := top.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"cannot create {top}: {error.strerror}. Set XDG_CACHE_HOME to a folder you can write."
        ) from None
    return folder


def lock_folder(folder: Path) -> int | None:
    """A descriptor that holds the lock until it is closed; None if another process has it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def remove_tree(folder: Path) -> None:
    """With the read-only folders that tools such as Go leave. It follows no link."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        for top, inner, _ in os.walk(folder):
            for name in inner:
                with suppress(OSError, NotImplementedError):
                    os.chmod(f"{top}/{name}", 0o700, follow_symlinks=False)
        shutil.rmtree(folder, ignore_errors=True)
