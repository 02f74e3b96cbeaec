"""Where and with what rights a tool call acts.

Plugins hold one `fs` and one `subprocess` for all sessions. The tool pipeline binds the calling
agent's workplace, and those services act for it. With none bound, they refuse to write.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple, get_args

from dsh.core import DshError
from dsh.session import Record

Permission = Literal["read-only", "workspace-write", "danger-full-access"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)  # narrowest first
DEFAULT_PERMISSION: Permission = "workspace-write"


class Workplace(NamedTuple):
    session_id: str
    cwd: str
    permission: Permission


class World(NamedTuple):
    """The machine that a provider of `fs` or `subprocess` acts on."""

    name: str  # for people, such as "ssh://build-box"
    local: bool = False  # only here does the sandbox reach
    disposable: bool = False  # it is a sandbox itself, so commands need no approval


LOCAL = World("this machine", local=True)


class PermissionSet(Record, frozen=True):
    TYPE = "permission/preset"
    preset: Permission


def narrower(*permissions: Permission) -> Permission:
    return min(permissions, key=PERMISSIONS.index)


_bound: ContextVar[Workplace | None] = ContextVar("workplace", default=None)


def current_workplace() -> Workplace | None:
    return _bound.get()


def require_workplace(action: str) -> Workplace:
    if (place := _bound.get()) is None:
        raise DshError(
            f"cannot {action} outside a tool call, as no session's permissions apply. "
            "Do it within `dsh.workplace.working_in(agent.workplace)`."
        )
    return place


@contextmanager
def working_in(place: Workplace) -> Generator[None]:
    token = _bound.set(place)
    try:
        yield
    finally:
        _bound.reset(token)
