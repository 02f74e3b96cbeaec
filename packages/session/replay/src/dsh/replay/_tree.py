"""A profile without the parts that act on the world."""

from dsh.core import DshError, Host, Spec, plugin
from dsh.fs import Denied, FileSystem
from dsh.session import SessionStore
from dsh.subprocess import Subprocess

from ._memory import MemoryStore

# These act by themselves, not through a tool or a seam.
_ACTING = ("hmr", "hooks", "rewind", "session-title", "telemetry")


@plugin
def memory_store() -> SessionStore:
    """Keeps the sessions of a replay off the disk."""
    return MemoryStore()


async def start_inert(host: Host) -> list[str]:
    """Gives a sentence for each plugin that failed."""
    rows = (row for row in host.rows(host.compose()) if not _acts(row.id, row.name))
    await host.start([_inert(spec) for spec in host.prepare(rows) if _provides(spec) != "app"])
    # The providers stay, since tools and policies ask them what kind of world this is.
    if fs := host.tree.ctx.get(FileSystem):
        vars(fs)["writable"] = _no_writing
    if subprocess := host.tree.ctx.get(Subprocess):
        vars(subprocess)["spawn"] = _no_process
    return [str(mount.failure) for mount in host.tree.mounts.values() if mount.failure]


def _acts(*names: object) -> bool:
    return any(f"{name}-".startswith(f"{it}-") for name in names for it in _ACTING)


def _provides(spec: Spec) -> str | None:
    return spec.plugin.provides if spec.plugin else None


def _inert(spec: Spec) -> Spec:
    return Spec(spec.row, memory_store) if _provides(spec) == "session-store" else spec


async def _no_writing(path: str) -> str:
    raise Denied(f"cannot write {path} in a replay.")


async def _no_process(command: object) -> None:
    raise DshError("no program runs in a replay.")
