"""Frozen copies of the tasks' workspaces. No model can write them, so git may run unconfined."""

import asyncio
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dsh.core import DshError

from ._folders import remove_tree
from ._values import Task, digest

_SPARE = 8  # copies that are kept while no trial uses them
_GIT_SECONDS = 1800


def is_url(workspace: str) -> bool:
    """
    >>> is_url("https://host/a.git"), is_url("git@host:a.git"), is_url("repos/a")
    (True, True, False)
    """
    return re.match(r"\s*([a-z][a-z0-9+]*://|\w[\w.-]*@[\w.-]+:)", workspace) is not None


class Source(NamedTuple):
    folder: Path
    commit: str | None


class Sources:
    """Each is made once for the trials that share it, so they all start from the same files."""

    def __init__(self, folder: Path, hides: Callable[[str], bool]) -> None:
        """`hides` says which real paths stay out of copies."""
        self._folder = folder
        self._hides = hides
        self._locks: dict[str, asyncio.Lock] = {}  # the least recently used first
        self._users = Counter[str]()

    @staticmethod
    def name(task: Task) -> str:
        return digest(f"{task.workspace}\0{task.revision}".encode())

    @asynccontextmanager
    async def frozen(self, task: Task) -> AsyncGenerator[Source]:
        name = self.name(task)
        place = self._folder / name
        self._users[name] += 1
        lock = self._locks[name] = self._locks.pop(name, None) or asyncio.Lock()
        try:
            async with lock:
                if not place.exists():
                    await self._make(task, place)
            yield Source(place / "files", (place / "commit").read_text() or None)
        finally:
            self._users -= Counter([name])
        while len(idle := [it for it in self._locks if it not in self._users]) > _SPARE:
            del self._locks[idle[0]]
            with suppress(FileNotFoundError):
                old = (self._folder / idle[0]).rename(self._draft())
                await asyncio.to_thread(remove_tree, old)

    async def fetch(self, task: Task, target: Path) -> str:
        """Make `target` hold the task's workspace. Gives the commit, if one was checked out."""
        if is_url(task.workspace) or task.revision:
            return await _check_out(task.workspace, task.revision or "HEAD", target)
        if not task.workspace:
            target.mkdir()
        else:
            inner = await asyncio.to_thread(self._copy, task.workspace, target)
            if (target / ".git").is_symlink() or (target / ".git").is_file():
                await _detach(task.workspace, target, target.parent)
            for name in inner:
                if not _has_its_repository(target / name, target):
                    with suppress(DshError):  # a stale one becomes a plain folder
                        await _detach(f"{task.workspace}/{name}", target / name, target.parent)
        return ""

    def _draft(self) -> Path:
        return self._folder / f"draft-{os.urandom(8).hex()}"

    async def _make(self, task: Task, place: Path) -> None:
        (draft := self._draft()).mkdir(parents=True)
        try:
            (draft / "commit").write_text(await self.fetch(task, draft / "files"))
        except Exception:
            await asyncio.to_thread(remove_tree, draft)
            raise
        draft.rename(place)

    def _copy(self, top: str, target: Path) -> list[str]:
        """Gives the worktrees and submodules within it."""
        links: list[str] = []
        inner: list[str] = []

        def left_out(path: str) -> bool:
            mode = os.lstat(path).st_mode
            if path.endswith("/.git/worktrees"):  # git would take the user's for the copy's own
                return True
            if stat.S_ISDIR(mode):
                # A virtual environment would go on importing the source folder's code, and the
                # results of a batch would give the answers away.
                venv = os.path.exists(f"{path}/pyvenv.cfg")
                return venv or self._hides(path) or os.path.exists(f"{path}/batch-tasks.jsonl")
            if stat.S_ISLNK(mode):
                links.append(path)
            elif path.endswith("/.git") and (folder := os.path.dirname(path)) != top:
                inner.append(os.path.relpath(folder, top))
            return self._hides(path) or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode))

        if self._hides(top):
            raise DshError(f"the workspace {top} is one that tools may not read. Name another.")
        copy_tree(top, target, lambda at, names: [it for it in names if left_out(f"{at}/{it}")])
        for link in links:
            copy, aim = target / os.path.relpath(link, top), os.path.realpath(link)
            if copy.is_symlink() and Path(aim).is_relative_to(top):
                written = os.readlink(link)
                if os.path.isabs(written) or not (copy.resolve().is_relative_to(target)):
                    copy.unlink()  # it leads back into the source
                    copy.symlink_to(os.path.relpath(aim, os.path.dirname(link)))
            elif copy.is_symlink() and os.path.exists(aim) and not copy.exists():
                copy.unlink()  # it is relative, and leads to a neighbour of the source
                copy.symlink_to(aim)
        return inner


def copy_tree(
    source: str | Path, target: Path, ignore: Callable[[str, list[str]], list[str]] | None = None
) -> None:
    try:
        shutil.copytree(source, target, symlinks=True, ignore=ignore)
    except shutil.Error as error:
        path, _, why = error.args[0][0]
        raise DshError(f"cannot copy {path}: {why}") from None


async def _check_out(url: str, revision: str, target: Path) -> str:
    target.mkdir()
    await _git(target, "init", "-q")
    await _git(target, "remote", "add", "--", "origin", url)
    try:  # by itself, so that the model cannot read what came after it
        await _git(target, "fetch", "-q", "--", "origin", revision)
        await _git(target, "checkout", "-q", "--detach", "FETCH_HEAD")
    except DshError:  # a short commit id, or a server that only gives out branches
        await _git(target, "fetch", "-q", "--tags", "origin")
        try:
            commit = await _git(target, "rev-parse", "--verify", f"{revision}^{{commit}}")
        except DshError:
            raise DshError(f"{url} has no revision {revision!r}. Correct it.") from None
        await _git(target, "checkout", "-q", "--detach", commit)
    if (target / ".gitmodules").exists():
        await _git(target, "submodule", "update", "-q", "--init", "--recursive")
    return await _git(target, "rev-parse", "HEAD")


def _has_its_repository(folder: Path, copy: Path) -> bool:
    """Whether the folder's `.git` file leads to a repository within the copy, or was left out."""
    if not (file := folder / ".git").exists():
        return True
    aim = folder / os.fsdecode(file.read_bytes().removeprefix(b"gitdir:").strip())
    return os.path.exists(aim) and aim.resolve().is_relative_to(copy)


async def _detach(source: str, target: Path, scratch: Path) -> None:
    """The copy of a worktree or submodule would share the source's repository."""
    (target / ".git").unlink()
    await _git(scratch, "clone", "-q", "--no-checkout", "--no-hardlinks", source, "clone")
    (scratch / "clone/.git").rename(target / ".git")
    await _git(target, "reset", "-q")


async def _git(folder: Path, *arguments: str) -> str:
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set within a git hook
    env = {k: v for k, v in os.environ.items() if k not in own} | {"GIT_TERMINAL_PROMPT": "0"}
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", "-C", folder, "-c", "core.hooksPath=/dev/null", *arguments),
            stdin=nothing,
            stdout=pipe,
            stderr=pipe,
            env=env,
            start_new_session=True,  # so that ssh cannot ask on the terminal
        )
    except FileNotFoundError:
        raise DshError("git is not installed, or not on PATH. Install it.") from None
    try:
        async with asyncio.timeout(_GIT_SECONDS):
            out, err = await process.communicate()
    except TimeoutError:
        raise DshError(f"git {arguments[0]} took over {_GIT_SECONDS // 60} minutes.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
    if process.returncode:
        why = " ".join(err.decode(errors="backslashreplace").split())[-1000:]
        raise DshError(f"git {arguments[0]} failed: {why}")
    return out.decode().strip()
