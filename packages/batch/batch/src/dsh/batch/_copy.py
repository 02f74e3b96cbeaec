"""A trial's copy of its workspace, and what has changed in it.

The model can write anything there, links and git settings too. So this process only lists the
copy; whatever reads or writes its files runs in the sandbox.
"""

import asyncio
import os
import shutil
import stat
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh.core import DshError
from dsh.subprocess import Command, Finished

from ._folders import remove_tree
from ._sources import copy_tree

Confined = Callable[[Command, bytes], Awaitable[Finished]]  # it may write in the trial's folder
Listing = dict[bytes, tuple[int, int, int, int]]  # mode, size, mtime and ctime, by path
_GENERATED = "__pycache__/\nnode_modules/\n"
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
_PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": f"'core.fsmonitor=false' 'core.excludesFile={os.devnull}'",
}
# One process for all of it, as each start holds up the other trials.
_DIFF = """
git -C "$1" --work-tree=. update-index --add -z --stdin < "$GIT_DIR/before"
base=$(git write-tree)
GIT_INDEX_FILE=$GIT_DIR/after
git -C "$2" --work-tree=. update-index --add -z --stdin
exec git -C "$2" --work-tree=. diff --cached --binary --output="$3" "$base" --
"""


class Copy:
    def __init__(self, folder: Path, source: Path) -> None:
        self.folder = folder
        self.work = folder / "workspace"
        self.kept = folder / "kept"  # the changes as `keep` found them
        self._source = source
        self._listing = folder / "listing"

    @property
    def exists(self) -> bool:
        return self._listing.exists()

    def make(self) -> None:
        remove_tree(self.folder)
        self.folder.mkdir(parents=True)
        copy_tree(self._source, self.work)
        (draft := self.folder / "draft").write_bytes(msgspec.msgpack.encode(_list(self.work)))
        draft.replace(self._listing)

    def reset(self) -> None:
        """Put the workspace back as the source is."""
        remove_tree(self.work)
        copy_tree(self._source, self.work)

    async def keep(self, run: Confined) -> None:
        """Save the changes in `kept`, unless they are there."""
        if not self.kept.exists():
            remove_tree(draft := self.folder / "keeping")
            draft.mkdir()
            await self.save(run, draft)
            draft.rename(self.kept)

    async def diff(self, run: Confined, target: Path) -> None:
        """Write what `git apply` takes. Ignored files count only if the source tracks them."""
        old, new = await asyncio.to_thread(self._changes)
        before, after = _files(old), _files(new)
        draft = self.folder / "diff"
        draft.write_bytes(b"")
        if before or after:
            await self._git_diff(run, before, after, draft)
        shutil.move(draft, beside := target.with_name(".diff.new"))
        beside.replace(target)

    async def save(self, run: Confined, target: Path) -> None:
        """Put all changes, to ignored files and `.git` too, in the folder `target`."""
        old, new = await asyncio.to_thread(self._changes)
        kept = (it for it in old if it in new and stat.S_ISDIR(old[it]) and stat.S_ISDIR(new[it]))
        (target / "removed").write_bytes(_names(old.keys() - set(kept)))
        if new:
            archive = str(self.folder / "changes.tar")
            argv = ["tar", "-cf", archive, "-C", str(self.work), "--no-recursion", "--null", "-T-"]
            # GNU tar gives 1 if a file changed as it was read, as by a background job.
            await _must(run, Command(argv), _names(b"./" + it for it in new), (0, 1))
            shutil.move(archive, target / "changes.tar")

    async def restore(self, run: Confined, saved: Path) -> None:
        """Bring a fresh copy to where `save` found it."""
        if removed := (saved / "removed").read_bytes():
            await _must(run, Command(["xargs", "-0", "rm", "-rf", "--"], "workspace"), removed)
        if (saved / "changes.tar").exists():
            archive = self.folder / "changes.tar"  # where the sandbox can read it
            await asyncio.to_thread(shutil.copyfile, saved / "changes.tar", archive)
            argv = ["tar", "-xpf", str(archive), "--no-same-owner", "-C", str(self.work)]
            await _must(run, Command(argv), b"")

    def _changes(self) -> tuple[dict[bytes, int], dict[bytes, int]]:
        """The modes of the paths that differ: as they were, and as they are."""
        old, new = (
            msgspec.msgpack.decode(self._listing.read_bytes(), type=Listing),
            _list(self.work),
        )
        return (
            {path: it[0] for path, it in old.items() if new.get(path) != it},
            {path: it[0] for path, it in new.items() if old.get(path) != it},
        )

    async def _git_diff(
        self, run: Confined, before: set[bytes], after: set[bytes], draft: Path
    ) -> None:
        """In a repository of its own, which holds only the changed files."""
        remove_tree(scratch := self.folder / "git")
        for name in ("objects", "refs", "info"):
            (scratch / name).mkdir(parents=True)
        (scratch / "HEAD").write_text("ref: refs/heads/none\n")
        (scratch / "info/exclude").write_text(_GENERATED)
        (scratch / "info/attributes").write_text(_AS_THEY_ARE)

        env = {"GIT_DIR": str(scratch), "GIT_INDEX_FILE": str(scratch / "index"), **_PLAIN_GIT}

        async def git(tree: Path, *arguments: str, stdin: bytes = b"", **more: str) -> set[bytes]:
            argv = ["git", "-C", str(tree), "--work-tree=.", *arguments]
            return set(
                (await _must(run, Command(argv, env=env | more), stdin, (0, 1))).split(b"\0")
            )

        ignored: set[bytes] = set()
        for tree, paths in ((self._source, before), (self.work, after - before)):
            if paths:
                literal = _names(b"./" + it for it in paths)
                found = await git(
                    tree, "check-ignore", "--no-index", "-z", "--stdin", stdin=literal
                )
                ignored.update(it[2:] for it in found)
        if ignored & before and (own := self._source / ".git").is_dir():
            source = {"GIT_DIR": str(own), "GIT_INDEX_FILE": str(own / "index")}
            ignored -= await git(self._source, "ls-files", "-z", stdin=b"", **source)
        (scratch / "before").write_bytes(_names(before - ignored))
        argv = ["sh", "-ec", _DIFF, "git", str(self._source), str(self.work), str(draft)]
        await _must(run, Command(argv, env=env), _names(after - ignored))


async def _must(run: Confined, command: Command, stdin: bytes, good: Iterable[int] = (0,)) -> bytes:
    done = await run(command, stdin)
    if done.code not in good:
        why = done.stderr.decode(errors="backslashreplace").strip()[-1000:]
        raise DshError(f"a command failed in the task's copy: {why}")
    return done.stdout


def _names(paths: Iterable[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in sorted(paths))


def _files(modes: dict[bytes, int]) -> set[bytes]:
    return {
        path
        for path, mode in modes.items()
        if not stat.S_ISDIR(mode) and b".git" not in path.lower().split(b"/")
    }


def _list(top: Path) -> Listing:
    found: Listing = {}
    pending, start = [bytes(top)], len(bytes(top)) + 1
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    it = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(it.st_mode):
                        found[entry.path[start:]] = (it.st_mode, 0, 0, 0)
                        pending.append(entry.path)
                    elif stat.S_ISREG(it.st_mode) or stat.S_ISLNK(it.st_mode):
                        facts = (it.st_mode, it.st_size, it.st_mtime_ns, it.st_ctime_ns)
                        found[entry.path[start:]] = facts
    return found
