"""Notices hooks and code-running settings that commands gave git, and sets them aside."""

import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dsh.machine.reaper import reaper
from dsh.sandbox import Policy

from ._git import folders_in_use, git, read_regular

_LAST_CHECK = f"from {__name__} import last_check; last_check()"
_ASIDE = ".set-aside-"
# From git-config(1). Section and key names arrive in lower case.
_RUNS_CODE = re.compile(
    r"""(alias|pager|include|includeif|filter|hook|protocol|browser|man|guitool|instaweb)\..*
    |core\.(hookspath|fsmonitor|askpass|gitproxy|editor|pager)
    |(diff|merge)\.(external|.*\.(textconv|driver))
    |(difftool|mergetool)\..*\.path | sequence\.editor | interactive\.difffilter
    |remote\..*\.(uploadpack|receivepack|vcs) | submodule\..*\.update
    |init\.templatedir | imap\.tunnel | uploadpack\.packobjectshook | gc\.recentobjectshook
    |sendemail\.(.*\.)?smtpserver | lfs\.(customtransfer|extension)\..*
    |.*\.(helper|program|\w*(command|cmd))""",
    re.VERBOSE | re.DOTALL,
)


class _Entry(NamedTuple):
    data: bytes  # of a link, its target
    mode: int
    is_config: bool = False


class Watch:
    """Holds what was there before, for as long as confined processes run in a workspace."""

    def __init__(self, policy: Policy, late_report: str) -> None:
        self.policy = policy
        self.running = 0
        self._late_report = late_report
        self.accept()

    def accept(self) -> None:
        self._before = _snapshot(self.policy)
        # No class of this module, as a reload may have replaced it.
        rows = [(path, *entry) for path, entry in self._before.items()]
        state = pickle.dumps((self.policy, rows, self._late_report))
        argv = [sys.executable, "-P", "-c", _LAST_CHECK]
        reaper().bequeath(f"git {self.policy.workspace}", argv, state)

    def close(self) -> None:
        reaper().revoke(f"git {self.policy.workspace}")

    def check(self) -> list[str]:
        """Undo what has changed, and say what that was."""
        if (now := _snapshot(self.policy)) == self._before:
            return []
        notes = _undo(self.policy, self._before, now)
        self.accept()
        return notes


def last_check() -> None:
    """For the reaper, when nobody is left to tell. The next dsh reads the report."""
    policy, rows, report = pickle.load(sys.stdin.buffer)
    before = {path: _Entry(*entry) for path, *entry in rows}
    if notes := _undo(policy, before, _snapshot(policy)):
        with open(report, "ab") as file:
            file.write(os.fsencode("".join(f"{note}\n" for note in notes)))


def _undo(policy: Policy, before: dict[str, _Entry], now: dict[str, _Entry]) -> list[str]:
    notes: list[str] = []
    for path in sorted(now.keys() | before.keys()):
        old, new = before.get(path), now.get(path)
        if old == new or not policy.lets_write(path):
            continue
        try:
            if new and new.is_config:
                notes += _clean_config(path, old.data if old else b"", new)
            elif not (old and old.is_config):
                notes += _restore_hook(path, old)
        except OSError as error:
            notes.append(f"{path}, which could NOT be set aside ({error.strerror}): check it")
    return notes


def _snapshot(policy: Policy) -> dict[str, _Entry]:
    folders = folders_in_use(policy.workspace, policy.git_folders)
    return {path: entry for folder in folders for path, entry in _entries(folder)}


def _entries(folder: str) -> Iterator[tuple[str, _Entry]]:
    for path in (f"{folder}/config", f"{folder}/config.worktree"):
        if os.access(path, os.F_OK) and (data := read_regular(path)) is not None:
            real = os.path.realpath(path) if os.path.islink(path) else path
            yield real, _Entry(data, 0o644, is_config=True)
    paths = [hooks := f"{folder}/hooks"]
    if not os.path.islink(hooks):
        try:
            names = os.listdir(hooks)
        except PermissionError:  # git can still run a hook in a folder that cannot be listed
            names = _unlock(hooks)
        except OSError:
            names = []
        paths = [f"{hooks}/{name}" for name in names if "." not in name]
    for path in paths:
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else read_regular(path)
            if not stat.S_ISDIR(mode):
                yield path, _Entry(data or b"", mode)


def _unlock(folder: str) -> list[str]:
    with suppress(OSError):
        os.chmod(folder, os.stat(folder).st_mode | 0o700)
        return os.listdir(folder)
    return []


def _restore_hook(path: str, old: _Entry | None) -> list[str]:
    folder = os.path.dirname(path)
    if os.path.basename(folder) == "hooks" and os.path.isdir(os.path.dirname(folder)):
        with suppress(FileExistsError):
            os.mkdir(folder)
    if not os.path.isdir(folder) or os.path.realpath(folder) != folder:
        return []  # the repository itself is gone
    note = f"{path} (now {_set_aside(path)})" if os.path.lexists(path) else f"the removal of {path}"
    if old:
        _create(path, old)
    return [note]


def _clean_config(path: str, before: bytes, now: _Entry) -> list[str]:
    old, new = _code_settings(before), _code_settings(now.data)
    if not (keys := [key for key in new if new[key] != old.get(key)]):
        return []
    with tempfile.TemporaryDirectory() as scratch:
        _create(copy := f"{scratch}/config", now)
        for key in keys:
            git("config", "--file", copy, "--unset-all", "--", key)
            for value in old.get(key, ()):
                git("config", "--file", copy, "--add", "--", key, value)
        cleaned = read_regular(copy) or b""
    if any(values != old.get(key) for key, values in _code_settings(cleaned).items()):
        cleaned = before
    mode = os.stat(path).st_mode
    kept = _set_aside(path)
    _create(path, _Entry(cleaned, mode))
    return [f"{', '.join(keys)} in {path} (the changed file is now {kept})"]


def _code_settings(config: bytes) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    listed = git("config", "--file", "-", "--no-includes", "--list", "-z", stdin=config)
    for row in listed.split(b"\0"):
        key, _, value = os.fsdecode(row).partition("\n")
        harmless = key.startswith("submodule.") and not value.startswith("!")
        if _RUNS_CODE.fullmatch(key) and not harmless:
            found.setdefault(key, []).append(value)
    return found


def _set_aside(path: str) -> str:
    _unlock(os.path.dirname(path))
    os.rename(path, aside := f"{path}{_ASIDE}{os.urandom(3).hex()}")
    return os.path.basename(aside)


def _create(path: str, entry: _Entry) -> None:
    if stat.S_ISLNK(entry.mode):
        os.symlink(entry.data, path)
        return
    with open(path, "xb") as file:
        file.write(entry.data)
        os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
