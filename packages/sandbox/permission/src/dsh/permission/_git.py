"""Where git keeps the files that make it run code."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import PurePath

_SUBMODULE_MODE = b"\x00\x00\xe0\x00"


def repository_folders(workspace: str) -> tuple[str, ...]:
    """The git folders that a commit in the workspace writes to.

    A command can rewrite a `.git` file, so its target counts only if that points back.
    """
    for top in map(str, (workspace, *PurePath(workspace).parents)):
        entry = os.path.join(top, ".git")
        if not os.path.lexists(entry):
            continue
        if os.path.isdir(entry):
            return () if os.path.islink(entry) else (entry,)
        if (own := _pointed_at(entry, "gitdir:")) is None:
            return ()
        common = os.path.dirname(os.path.dirname(own))
        if _pointed_at(os.path.join(own, "gitdir")) == entry:
            is_worktree = os.path.basename(os.path.dirname(own)) == "worktrees"
            return (common,) if is_worktree and _is_git_folder(common) else ()
        tree = git("config", "--file", os.path.join(own, "config"), "core.worktree").strip()
        is_submodule = tree and os.path.realpath(os.path.join(own, os.fsdecode(tree))) == top
        return (own,) if is_submodule and _is_git_folder(own) else ()
    return ()


def folders_in_use(top: str, known: tuple[str, ...]) -> set[str]:
    """The git folders that git would consult in `top`: its own, its worktrees' and submodules'."""
    found: set[str] = set()

    def visit(folder: str | None, tree: str | None) -> None:
        if folder is None or folder in found:
            return
        try:
            names = os.listdir(folder)
        except OSError:
            return
        found.add(folder)
        if "commondir" in names:
            visit(_pointed_at(f"{folder}/commondir"), None)
        for group in {"worktrees", "modules"}.intersection(names):
            for inner in _git_folders_below(f"{folder}/{group}"):
                visit(inner, None)
        if tree and "index" in names:
            trees.extend(f"{tree}/{path}" for path in _submodules(folder))

    trees, seen = [top], set[str]()
    if os.access(f"{top}/HEAD", os.F_OK) and _is_git_folder(top):
        visit(top, None)
    for tree in trees:
        entry = f"{tree}/.git"
        with suppress(OSError):
            mode = os.lstat(entry).st_mode
            folder = entry if stat.S_ISDIR(mode) and tree == top else os.path.realpath(entry)
            folder = folder if os.path.isdir(folder) else _pointed_at(entry, "gitdir:")
            if folder and folder not in seen:
                seen.add(folder)
                found.discard(folder)  # it may have been met without its work tree
                visit(folder, tree)
    for folder in known:
        visit(folder, os.path.dirname(folder) if folder.endswith("/.git") else None)
    return found


def git(*arguments: str, stdin: bytes = b"") -> bytes:
    """The output of a git command that runs nothing else; empty if it fails."""
    argv = [_program(), "-c", "core.fsmonitor=false", *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(argv, cwd="/", env={}, input=stdin, capture_output=True, timeout=10)
        if done.returncode == 0:
            return done.stdout
    return b""


@cache
def _program() -> str:
    """The system's git if there is one: PATH may lead into the workspace, as to its .venv."""
    system = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
    return shutil.which("git", path=system) or shutil.which("git") or "git"


def read_regular(path: str) -> bytes | None:
    """None for a pipe or device too, which a command could leave there to hang the harness."""
    with suppress(OSError):
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if stat.S_ISREG((found := os.fstat(file)).st_mode):
                return os.read(file, min(found.st_size, 256 << 20))
        finally:
            os.close(file)
    return None


def _pointed_at(file: str, prefix: str = "") -> str | None:
    text = os.fsdecode(read_regular(file) or b"").partition("\0")[0].removeprefix(prefix).strip()
    return os.path.realpath(os.path.join(os.path.dirname(file), text)) if text else None


def _is_git_folder(folder: str) -> bool:
    names = ("commondir", "objects")
    return os.path.exists(f"{folder}/HEAD") and any(os.path.exists(f"{folder}/{n}") for n in names)


def _git_folders_below(top: str) -> Iterator[str]:
    for folder, inner, files in os.walk(top):
        if "HEAD" in files:
            inner.clear()
            yield os.path.realpath(folder)


def _submodules(folder: str) -> list[str]:
    with suppress(OSError):
        found = os.stat(f"{folder}/index")
        return _indexed_submodules(folder, (found.st_ino, found.st_ctime_ns, found.st_size))
    return []


@lru_cache(64)
def _indexed_submodules(folder: str, _version: object) -> list[str]:
    if _SUBMODULE_MODE not in (read_regular(f"{folder}/index") or b""):
        return []
    rows = git(f"--git-dir={folder}", "ls-files", "--stage", "-z").split(b"\0")
    return [os.fsdecode(row.partition(b"\t")[2]) for row in rows if row.startswith(b"160000 ")]
