"""Contract for confinement on this machine.

`Policies` says what a workplace may touch. The local `fs` checks paths against that, and the
local `subprocess` has the `Sandbox` enforce it on commands.

A tool offers escalation by taking `sandbox_permissions: Escalation = None` and
`justification: str = ""`; the permission policy reads them and widens `call.workplace`. Where
no sandbox reaches, that policy asks before each call to a tool of kind "execute".
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias, TypeVar

import msgspec

from dsh.core import event, service
from dsh.workplace import Permission, Workplace

T = TypeVar("T")
Escalation: TypeAlias = Permission | None

HOW_TO_ASK = (
    "The sandbox may have blocked this. Use $TMPDIR for scratch files. If more access is needed, "
    'repeat the call with sandbox_permissions="danger-full-access" and a justification.'
)
_DENIALS = ("permission denied", "read-only file system", "operation not permitted", "eacces")


def looks_denied(output: str) -> bool:
    return any(words in output[-4000:].lower() for words in _DENIALS)


class Policy(msgspec.Struct, frozen=True, eq=False):
    """All paths are resolved. Whatever is not hidden is readable."""

    workspace: str
    temp: str
    writable: tuple[str, ...]
    hidden: tuple[str, ...]  # neither readable nor writable, even within `writable`
    shown: tuple[str, ...]  # readable, though within `hidden`
    git_folders: tuple[str, ...]  # their hooks and config run outside the sandbox later
    network: bool
    env: Mapping[str, str]  # points temporary files and caches at `writable`

    def hides(self, real: str) -> bool:
        return _within(real, self.hidden) and not _within(real, self.shown)

    def lets_write(self, real: str) -> bool:
        holes = tuple(it for it in self.hidden if _within(real, (it,)))
        return any(_within(real, (root,)) and _below_all(root, holes) for root in self.writable)

    @property
    def holes(self) -> list[str]:
        """The hidden paths that lie within writable ones."""
        return [it for it in self.hidden if _within(it, self.writable)]


def _within(real: str, roots: tuple[str, ...]) -> bool:
    return real.startswith(roots) and any(
        real == root or real.startswith(root.rstrip(os.sep) + os.sep) for root in roots
    )


def _below_all(root: str, holes: tuple[str, ...]) -> bool:
    return all(root != hole and _within(root, (hole,)) for hole in holes)


@service("sandbox-policy")
class Policies(Protocol):
    def of(self, place: Workplace) -> Policy:
        """The same object for as long as the policy holds. Not for full access."""
        ...

    def hides(self, real: str, place: Workplace | None) -> bool:
        """Whether file tools must not read this resolved path. Touches no disk."""
        ...


@service("sandbox")
class Sandbox(Protocol):
    def gap(self, policy: Policy) -> str | None:
        """Why commands cannot be held to `policy` here, or None if they can."""
        ...

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        """Call `spawn`, with these or other arguments, so that its child is confined."""
        ...


@event("sandbox/entered", "emit")
def sandbox_entered(policy: Policy) -> None:
    """A confined process is about to start."""


@event("sandbox/left", "emit")
def sandbox_left(policy: Policy) -> None:
    """A confined process has ended, with all that it started, or has failed to start."""
