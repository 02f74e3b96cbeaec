"""What a rewind offers, and what it would do."""

from typing import Literal

import msgspec

from dsh.session import Record

What = Literal["both", "conversation", "files"]


class SnapshotTaken(Record, frozen=True):
    """The workspace's files were saved, before a turn's first change or before a rewind."""

    TYPE = "workspace/snapshot"
    turn: int
    cwd: str
    id: str = ""
    problem: str = ""  # why there is no snapshot after all


class FilesRestored(Record, frozen=True):
    TYPE = "workspace/restored"
    paths: tuple[str, ...]


class Point(msgspec.Struct, frozen=True, rename="camel"):
    """A turn that the session can go back to the start of."""

    turn: int
    prompt: str
    time: float


class FileChange(msgspec.Struct, frozen=True, rename="camel"):
    path: str  # relative to the workspace
    action: Literal["restore", "create", "delete"]
    conflict: bool  # something other than this session's calls has changed it since
    diff: str  # from now to then; empty for what is not text, and after the first 50 files


class Preview(msgspec.Struct, frozen=True, rename="camel"):
    turn: int | None  # None for the undoing of the last rewind
    what: What
    prompt: str  # of that turn, for the user to edit and send again
    dropped_turns: tuple[int, ...]
    restored_turns: tuple[int, ...]
    changes: tuple[FileChange, ...]
    notes: tuple[str, ...]  # what cannot be put back, and why
    token: str  # differs once anything shown here does

    @property
    def conflicts(self) -> list[str]:
        return [change.path for change in self.changes if change.conflict]


class Applied(msgspec.Struct, frozen=True, rename="camel"):
    changed: tuple[str, ...]
    kept: tuple[str, ...]  # conflicts that were left alone
    failed: tuple[str, ...]  # a sentence for each file that could not be put back
