"""Lists a workspace's files. No program runs, so nothing in the workspace can make one run."""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh.core import DshError

MAX_FILE_BYTES = 10 * 1024**2
MAX_BYTES = 500 * 1024**2
MAX_ENTRIES = 50_000
_NEVER = frozenset((".git", ".hg", ".jj", ".svn", "node_modules", "__pycache__"))
_GENERATED = ("pyvenv.cfg", "CACHEDIR.TAG")  # what virtual environments and build caches hold

Rules = Callable[[str], bool | None]  # whether a path is ignored; None if they do not say


class Listing(NamedTuple):
    """Paths are relative, and the workspace itself is ""."""

    files: dict[str, os.stat_result]
    folders: dict[str, int]  # with the time of their last change, in ns
    skipped: dict[str, int]  # the same, or 0 for a folder


def ancestry(path: str) -> Iterator[str]:
    """`path`, then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield ""


def scan(root: str, hides: Callable[[str], bool], also: Collection[str]) -> Listing:
    """`also` names files to list even if they are ignored by now."""
    listing = Listing({}, {}, {})
    pending = [("", _read_rules(f"{root}/.git/info/exclude", ""))]
    while pending:
        folder, rules = pending.pop()
        pending += _scan_folder(root, folder, rules, hides, listing)
    for path in also:
        if path not in listing.files and os.path.realpath(full := f"{root}/{path}") == full:
            with suppress(OSError):
                if _fits(status := os.lstat(full)) and not hides(full):
                    listing.files[path] = status
    if sum(status.st_size for status in listing.files.values()) > MAX_BYTES:
        raise _too_large(f"{MAX_BYTES >> 20} MiB")
    return listing


def _scan_folder(
    root: str, folder: str, rules: list[Rules], hides: Callable[[str], bool], listing: Listing
) -> list[tuple[str, list[Rules]]]:
    prefix = f"{folder}/" if folder else ""
    try:
        changed = os.stat(f"{root}/{folder}").st_ctime_ns
        with os.scandir(f"{root}/{prefix}") as found:
            entries = {entry.name: entry for entry in found}
    except OSError:
        listing.skipped[folder] = 0
        return []
    if folder and any(name in entries for name in _GENERATED):
        listing.skipped[folder] = 0
        return []
    listing.folders[folder] = changed
    if ".gitignore" in entries:
        rules = _read_rules(entries[".gitignore"].path, prefix) + rules
    below: list[tuple[str, list[Rules]]] = []
    for name, entry in entries.items():
        path = prefix + name
        if name in _NEVER or hides(entry.path):
            listing.skipped[path] = 0
        elif entry.is_dir(follow_symlinks=False):
            if _ignored(rules, f"{path}/"):
                listing.skipped[path] = 0
            else:
                below.append((path, rules))
        else:
            with suppress(FileNotFoundError):
                if _fits(status := entry.stat(follow_symlinks=False)) and not _ignored(rules, path):
                    listing.files[path] = status
                else:
                    listing.skipped[path] = status.st_ctime_ns
        if len(listing.files) + len(listing.folders) > MAX_ENTRIES:
            raise _too_large(f"{MAX_ENTRIES:,} files and folders")
    return below


def _fits(status: os.stat_result) -> bool:
    mode = status.st_mode
    return (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and status.st_size <= MAX_FILE_BYTES


def _ignored(rules: list[Rules], path: str) -> bool:
    for judge in rules:
        if (verdict := judge(path)) is not None:
            return verdict
    return False


def _read_rules(file: str, prefix: str) -> list[Rules]:
    try:
        if not _fits(os.lstat(file)) or os.path.islink(file):
            return []
        text = Path(file).read_bytes().decode("utf-8-sig", "surrogateescape")
    except OSError:
        return []
    if not (lines := [line for line in text.splitlines() if line and line[0] != "#"]):
        return []
    from ._ignore import compile_rules

    judge = compile_rules(tuple(lines))
    return [lambda path: judge(path[len(prefix) :])]


def _too_large(limit: str) -> DshError:
    return DshError(f"the workspace holds over {limit}. List what is generated in .gitignore.")
