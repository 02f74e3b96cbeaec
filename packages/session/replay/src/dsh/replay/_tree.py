"""A profile without the parts that act on the world."""

from dsh.core import ConfigError, DshError, Host, Spec, plugin, service_name
from dsh.fs import Denied, FileSystem
from dsh.session import SessionStore
from dsh.subprocess import Subprocess

from ._memory import MemoryStore

_SEAMS = (FileSystem, Subprocess)


@plugin
def memory_store() -> SessionStore:
    """Keeps the sessions of a replay off the disk."""
    return MemoryStore()


async def start_inert(host: Host) -> None:
    tree, specs = host.tree, [*map(_inert, host.prepare(host.rows(host.compose())))]
    # Providers come first, so that the seams refuse by the time that any other plugin starts.
    # They stay, since tools and policies ask them what kind of world this is.
    await host.start([spec for spec in specs if _provides(spec)])
    if fs := tree.ctx.get(FileSystem):
        vars(fs)["writable"] = _no_writing
    if subprocess := tree.ctx.get(Subprocess):
        vars(subprocess)["spawn"] = _no_process
    await host.start(specs)
    for mount in tree.mounts.values():
        if mount.failure:
            raise ConfigError(f"cannot replay while a plugin does not run: {mount.failure}")
        if mount.state != "active" and _provides(mount.spec) in map(service_name, _SEAMS):
            raise ConfigError(
                f"the row {mount.id} needs another machine, and a replay connects to none. "
                "Replay under a --profile that works on this one."
            )


def _provides(spec: Spec) -> str | None:
    return spec.plugin.provides if spec.plugin else None


def _inert(spec: Spec) -> Spec:
    return Spec(spec.row, memory_store) if _provides(spec) == "session-store" else spec


async def _no_writing(path: str) -> str:
    raise Denied(f"cannot write {path} in a replay.")


async def _no_process(command: object) -> None:
    raise DshError("no program runs in a replay.")
