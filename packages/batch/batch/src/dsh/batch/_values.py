"""What a batch is made of. All of it is stored, so a change here is a change of `FORMAT`."""

import hashlib
import re
from typing import Literal

import msgspec

from dsh.llm import Usage

FORMAT = 1
Status = Literal["completed", "budget", "blocked", "error"]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Task(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    task: str
    workspace: str = ""  # a real path or a git URL; without one, the task starts in an empty folder
    revision: str = ""
    check: str = ""

    @property
    def folder(self) -> str:
        """A name that differs for each id, also where the file system ignores case."""
        if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", self.id):
            return self.id
        readable = re.sub(r"[^A-Za-z0-9_.-]+", "-", self.id)[:60].lstrip(".-")
        return f"{readable}+{digest(self.id.encode())}"


class Variant(msgspec.Struct, frozen=True):
    name: str
    patches: tuple[str, ...]
    digest: str  # of the patches and the files that they name


class Plan(msgspec.Struct, frozen=True):
    version: int
    id: str
    variants: tuple[Variant, ...]
    repeats: int
    flags: dict[str, str | int | float]  # for each variant's plugins, such as --model
    check_seconds: float


class Trial(msgspec.Struct, frozen=True):
    task: Task
    variant: str
    repeat: int  # from 1

    @property
    def key(self) -> str:
        """Its folder, below `tasks`."""
        return f"{self.task.folder}/{self.variant}-{self.repeat}"

    @property
    def short_key(self) -> str:
        return digest(self.key.encode())


class Result(msgspec.Struct, frozen=True):
    """A line of results.jsonl. Steps, tokens and cost include those of subagents."""

    id: str
    variant: str
    repeat: int
    status: Status
    answer: str = ""
    passed: bool | None = None  # None without a check
    steps: int = 0
    tokens: int = 0
    cost: float | None = None
    time: float = 0  # seconds that the agent worked
    error: str | None = None
    usage: Usage = Usage()
    commit: str | None = None  # that the revision or URL stood for
    log: str | None = None  # paths are relative to the batch's folder
    diff: str | None = None

    @property
    def key(self) -> str:
        return Trial(Task(self.id, ""), self.variant, self.repeat).key
