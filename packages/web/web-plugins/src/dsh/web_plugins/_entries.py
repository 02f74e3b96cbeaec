"""Every plugin that this dsh knows: mounted, disabled, or only installed."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh.core import Host, Mount, Row


class Link(NamedTuple):
    service: str
    kind: str  # required, optional or live
    provider: str | None  # a row's id; "kernel" for what is always there


class Entry(NamedTuple):
    id: str
    state: str  # a mount's, or "disabled", or "available" without a row
    row: Row | None = None  # the one that a patch can change
    mount: Mount | None = None
    description: str = ""
    needs: Sequence[Link] = ()
    why: str = ""

    @property
    def effects(self) -> list[str]:
        ctx = self.mount and self.mount.ctx
        return [it for it in ctx.effects if it not in ("redraw", "link")] if ctx else []

    def matches(self, words: Sequence[str]) -> bool:
        provides = self.mount and self.mount.provides
        text = f"{self.id} {self.state} {self.description} {provides or ''}".casefold()
        return all(word in text for word in words)


def entries(host: Host) -> dict[str, Entry]:
    rows, graph = {row.id: row for row in host.composition.rows}, host.tree.graph
    found: dict[str, Entry] = {}
    for mount in host.tree.mounts.values():
        plugin = mount.spec.plugin
        providers = ((it, graph.provider_for(mount, it)) for it in (plugin.needs if plugin else ()))
        found[mount.id] = Entry(
            mount.id,
            mount.state,
            # A file with several plugins has a mount for each, as ROW.PLUGIN.
            rows.get(mount.id) or rows.get(mount.id.rpartition(".")[0]),
            mount,
            plugin.description if plugin else "",
            [Link(need.service, need.kind, it and it.id) for need, it in providers],
            "" if mount.state == "active" else graph.why(mount),
        )
    mounted = {entry.row.id for entry in found.values() if entry.row}
    for row in rows.values():
        if row.disabled:
            found[row.id] = Entry(row.id, "disabled", row)
        elif row.id not in mounted:
            why = "It has not been loaded. The reload history says why."
            found[row.id] = Entry(row.id, "failed", row, why=why)
    named = {row.name for row in rows.values()}
    for name in sorted(host.installed["dsh.plugins"].keys() - named - found.keys()):
        found[name] = Entry(name, "available")
    return found
