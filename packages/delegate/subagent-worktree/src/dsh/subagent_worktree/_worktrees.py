"""A child starts from a snapshot of its parent's files, committed or not, and is merged into them.

Invariants: the user's HEAD, index and stash are never touched; and a worktree or branch is removed
only when all that it holds is in the parent's files.
"""

import asyncio
import os
import re
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from dsh.agent import Agent
from dsh.core import DshError, Live
from dsh.fs import FileSystem
from dsh.subagents import SubagentMerged
from dsh.subprocess import Subprocess
from dsh.workplace import working_in

from ._git import Git

FOLDER = ".dsh/worktrees"  # inside the workspace, so that a child can write no more than its parent
_MADE_AGAIN = r"(^|/)(__pycache__|\.\w+_cache|node_modules|\.venv)/$"


class _Site(NamedTuple):
    git: Git  # in the parent's folder
    fs: FileSystem
    path: str
    branch: str

    @property
    def base(self) -> str:
        """A ref to the snapshot that the child started from."""
        return f"refs/dsh-base/{self.branch}"

    async def exists(self) -> bool:
        # Without this file, git would take the folder for a part of the user's own checkout.
        return await self.fs.stat(f"{self.path}/.git") is not None


class GitWorktrees:
    def __init__(self, processes: Live[Subprocess]) -> None:
        self._processes = processes
        self._one_at_a_time = asyncio.Lock()  # git's own locks fail rather than wait

    async def usable(self, parent: Agent) -> bool:
        with suppress(DshError):
            async with self._site(parent, "") as site:
                return bool(await _top(site))
        return False

    async def enter(self, parent: Agent, child_id: str) -> str:
        async with self._site(parent, child_id) as site:
            git = site.git
            await _top(site)
            if not await site.exists():
                await site.fs.write(f"{parent.cwd}/{FOLDER}/.gitignore", b"*\n")
                if not await git.revision(f"refs/heads/{site.branch}"):
                    async with _snapshot(site) as (_, tree):
                        head = await git.revision("HEAD")
                    if not head or tree != await git.revision("HEAD^{tree}"):
                        head = await git.commit(tree, head, "Uncommitted changes")
                    await git("update-ref", site.base, head)
                    await git("branch", site.branch, head)
                await git("worktree", "add", "--force", site.path, site.branch)
            folder = f"{site.path}/{await git('rev-parse', '--show-prefix')}".rstrip("/")
            if await site.fs.stat(folder) is None:
                raise DshError(f"git tracks nothing in {parent.cwd}. Leave out `worktree`.")
            return folder

    async def save(self, parent: Agent, child_id: str) -> str:
        async with self._site(parent, child_id) as site:
            await _commit(site)
            trees = [await site.git.revision(f"{it}^{{tree}}") for it in (site.base, site.branch)]
            if trees[0] == trees[1] and not await _remove(site):
                return ""
            return site.branch

    async def merge(self, parent: Agent, child_id: str, *, markers: bool = False) -> str:
        async with self._site(parent, child_id) as site:
            git = site.git
            if not (base := await git.revision(site.base)):
                return f"Subagent {child_id} has no changes to merge."
            await _commit(site)
            async with _snapshot(site) as (indexed, tree):
                ours = await git.commit(tree, base, "The parent's files")
                merged, conflicts = await _merge_trees(git, ours, site.branch)
                if conflicts and not markers:
                    raise DshError(
                        f"nothing was merged, because of conflicts in: {conflicts}. The changes "
                        f"stay on {site.branch} and in {site.path}. Use subagent_merge with "
                        "markers=true to get conflict markers, then resolve them."
                    )
                await _spare_ignored(site, tree, merged)
                await indexed("read-tree", "-m", "-u", tree, merged)
            changes = await git("diff-tree", "-r", "--stat=100", "--stat-count=50", tree, merged)
            parent.session.append(SubagentMerged(child_id))
            if conflicts:
                await git("update-ref", site.base, site.branch)
                return f"Resolve the conflicts in: {conflicts}. {site.branch} is kept.\n{changes}"
            return f"Merged into your files, uncommitted.\n{changes}\n{await _remove(site)}".strip()

    @asynccontextmanager
    async def _site(self, parent: Agent, child_id: str) -> AsyncGenerator[_Site]:
        if parent.workplace.permission == "read-only":
            raise DshError("a worktree needs permission to write, and this session is read-only.")
        git, fs = Git(self._processes.get(parent.ctx), parent.cwd), parent.ctx.require(FileSystem)
        async with self._one_at_a_time:
            with working_in(parent.workplace):
                yield _Site(git, fs, f"{parent.cwd}/{FOLDER}/{child_id}", f"dsh/{child_id}")


async def _top(site: _Site) -> str:
    try:
        return await site.git("rev-parse", "--show-toplevel")
    except DshError as error:
        raise DshError(
            f"a worktree needs a git repository; leave out `worktree`. {error}"
        ) from None


@asynccontextmanager
async def _snapshot(site: _Site) -> AsyncGenerator[tuple[Git, str]]:
    """The parent's files as a tree, and a git whose scratch index holds that tree."""
    own = await site.git("rev-parse", "--path-format=absolute", "--git-path", "index")
    scratch = f"{own}.{site.branch.replace('/', '-')}"
    indexed = site.git.with_index(scratch)
    try:
        # A copy keeps the times, so that unchanged files are not read again.
        await site.git.program("cp", "-p", own, scratch)
        await indexed("add", "--all")
        yield indexed, await indexed("write-tree")
    finally:
        await site.git.program("rm", "-f", scratch)


async def _commit(site: _Site) -> None:
    """Put what is in the worktree on its branch."""
    if not await site.exists():
        if await site.fs.stat(site.path):
            raise DshError(f"{site.path} has lost its .git. Copy what is needed from there.")
        return
    inside = site.git.within(site.path)
    await inside("add", "--all")
    tree = await inside("write-tree")
    # The child may have renamed its branch.
    tip = await inside.revision(site.branch) or await inside("rev-parse", site.base)
    if tree != await inside.revision(f"{tip}^{{tree}}"):
        tip = await inside.commit(tree, tip, f"Changes of subagent {site.branch[4:]}")
    await inside("update-ref", f"refs/heads/{site.branch}", tip)


async def _merge_trees(git: Git, ours: str, theirs: str) -> tuple[str, str]:
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    done = await git.attempt("merge-tree", *options, ours, theirs)
    tree, *names = done.stdout.decode(errors="backslashreplace").rstrip("\0").split("\0")
    if done.code not in (0, 1) or not tree:
        why = done.stderr.decode(errors="backslashreplace")[:300]
        raise DshError(f"cannot merge {theirs}; this needs git 2.38 or later. {why}")
    return tree, (", ".join(dict.fromkeys(names)) or "folders") if done.code else ""


async def _spare_ignored(site: _Site, tree: str, merged: str) -> None:
    """Git would write over a file that it ignores."""
    top = await _top(site)
    added = await site.git("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", tree, merged)
    ignored = await site.git.within(top).attempt(
        "check-ignore", "-z", "--stdin", stdin=os.fsencode(added)
    )
    for name in filter(None, os.fsdecode(ignored.stdout).split("\0")):
        if await site.fs.stat(f"{top}/{name}"):
            raise DshError(f"nothing was merged: it would replace your ignored {name}. Move that.")


async def _remove(site: _Site) -> str:
    """Remove the worktree and its branch; or say why they stay."""
    if await site.exists():
        inside = site.git.within(site.path)
        listed = await inside("status", "--porcelain", "-z", "--ignored=matching")
        staged = await inside("ls-files", "--stage", "-z")
        kept = [it[3:] for it in listed.split("\0") if it[:2] == "!!"]
        kept = [name for name in kept if not re.search(_MADE_AGAIN, name)]
        for name in re.findall(r"(?:^|\0)160000 [^\t]*\t([^\0]*)", staged):  # inner repositories
            kept += [name] if await site.fs.stat(f"{site.path}/{name}/.git") else []
        if kept:
            await site.git("update-ref", site.base, site.branch)
            return f"{site.path} stays, as git does not carry these: {', '.join(kept[:10])}"
    await site.git.attempt("worktree", "remove", "--force", site.path)
    await site.git("update-ref", "-d", f"refs/heads/{site.branch}")
    await site.git("update-ref", "-d", site.base)
    return ""
