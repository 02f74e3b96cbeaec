"""Contract for confinement on this machine.

`Policies` says what a workplace may touch. The local `fs` checks paths against that, and the
local `subprocess` has the `Sandbox` enforce it on commands.

A tool offers escalation by taking `sandbox_permissions: Escalation = None` and
`justification: str = ""`; the permission policy reads them and widens `call.workplace`. Where
no sandbox reaches, that policy asks before each call to a tool of kind "execute".
"""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias, TypeVar

import msgspec

from dsh.core import Context, event, service
from dsh.workplace import Permission, Workplace, World

T = TypeVar("T")
Escalation: TypeAlias = Permission | None

# A variable with the Policy, as JSON, of the dsh that started this one. It can only narrow ours.
OUTER_POLICY = "DSH_OUTER_POLICY"
HOW_TO_ASK = (
    "The sandbox may have blocked this. Use $TMPDIR for scratch files. If more access is needed, "
    'repeat the call with sandbox_permissions="danger-full-access" and a justification.'
)
# Below a user's home folder.
_LOGINS = """.ssh .aws .azure .gnupg .kube .docker/config.json .netrc .git-credentials .pypirc
    .pgpass .password-store .vault-token .config/gcloud .config/gh .config/git/credentials
    .cargo/credentials.toml .cargo/credentials .terraform.d/credentials.tfrc.json
    .local/share/keyrings Library/Keychains .codex/auth.json .claude/.credentials.json .dsh
    .gem/credentials .s3cfg .boto .my.cnf"""
# A browser's profile holds its cookies, and the token of `dsh web`, which can approve anything.
_BROWSERS = """.mozilla .config/mozilla .config/chromium .config/google-chrome .config/BraveSoftware
    .config/microsoft-edge snap/firefox snap/chromium .var/app Library/Safari
    Library/Containers/com.apple.Safari"""
_MAC_BROWSERS = ("Google/Chrome", "Chromium", "Firefox", "Microsoft Edge", "BraveSoftware")
SECRET_STORES = (
    *f"{_LOGINS} {_BROWSERS}".split(),
    *(f"Library/Application Support/{it}" for it in _MAC_BROWSERS),
)
_DENIALS = ("permission denied", "read-only file system", "operation not permitted", "eacces")


def looks_denied(output: str) -> bool:
    return any(words in output[-4000:].lower() for words in _DENIALS)


class Policy(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """All paths are resolved. Whatever is not hidden is readable."""

    session_id: str
    workspace: str
    temp: str
    writable: tuple[str, ...]
    hidden: tuple[str, ...]  # neither readable nor writable, even within `writable`
    shown: tuple[str, ...]  # readable, though within `hidden`
    git_folders: tuple[str, ...]  # their hooks and config run outside the sandbox later
    network: bool
    env: Mapping[str, str]  # points temporary files and caches at `writable`

    def hides(self, real: str) -> bool:
        return names_any(real, self.hidden) and not within(real, self.shown)

    def lets_write(self, real: str) -> bool:
        return within(real, self.writable) and not names_any(real, self.hidden)

    @property
    def holes(self) -> list[str]:
        """The hidden paths that lie within writable ones."""
        return [it for it in self.hidden if within(it, self.writable)]


def within(real: str, roots: tuple[str, ...]) -> bool:
    """Whether a resolved path is one of `roots`, or lies below one."""
    return real.startswith(roots) and any(
        real == root or real.startswith(root.rstrip(os.sep) + os.sep) for root in roots
    )


def names_any(real: str, roots: tuple[str, ...]) -> bool:
    """`within`, for what is forbidden: off Linux, a name in another case is the same file."""
    if sys.platform == "linux":
        return within(real, roots)
    return within(real.casefold(), tuple(root.casefold() for root in roots))


@service("sandbox-policy")
class Policies(Protocol):
    def of(self, place: Workplace) -> Policy:
        """The same object for as long as the policy holds. Not for full access."""
        ...

    def temp(self, place: Workplace) -> str:
        """The session's temporary folder, which is the same under every permission."""
        ...

    def hides(self, real: str, place: Workplace | None) -> bool:
        """Whether file tools must not read this resolved path. Touches no disk."""
        ...


@service("sandbox")
class Sandbox(Protocol):
    def backend(self, policy: Policy) -> str | None:
        """The name of what would enforce `policy`, if anything can."""
        ...

    def gap(self, policy: Policy) -> str | None:
        """Why commands cannot be held to `policy` here, or None if they can."""
        ...

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        """Call `spawn`, with these or other arguments, so that its child is confined."""
        ...


def sandbox_gap(ctx: Context, world: World, place: Workplace) -> str | None:
    """Why a command in `world` would not be held to `place`, and so needs approval."""
    if not world.local:
        free = world.disposable and place.permission != "read-only"
        return None if free else f"the sandbox does not reach {world.name}"
    if place.permission == "danger-full-access":
        return None
    sandbox, policies = ctx.get(Sandbox), ctx.get(Policies)
    return sandbox.gap(policies.of(place)) if sandbox and policies else "no sandbox is mounted"


def temp_of(ctx: Context, place: Workplace | None) -> str:
    """What `$TMPDIR` is for the commands of `place` on this machine."""
    if place and (policies := ctx.get(Policies)):
        return policies.temp(place)
    return os.environ.get("TMPDIR") or "/tmp"


@event("sandbox/entered", "emit")
def sandbox_entered(policy: Policy) -> None:
    """A confined process is about to start."""


@event("sandbox/left", "emit")
def sandbox_left(policy: Policy) -> None:
    """A confined process has ended, with all that it started, or has failed to start."""
