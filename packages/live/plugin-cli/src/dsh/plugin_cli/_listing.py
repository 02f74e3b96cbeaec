"""What is mounted, what could be, and how it hangs together."""

import re
from collections.abc import Iterator

import msgspec
from rich.markup import escape
from rich.table import Table
from rich.text import Text
from rich.tree import Tree as Outline

from dsh.catalog import need_names
from dsh.core import ConfigError, Host, Mount, nearest, printable

_COLOURS = {"active": "green", "pending": "yellow", "failed": "red"}


class Entry(msgspec.Struct):
    id: str
    name: str
    state: str  # that of its mount; or "disabled"; or "available", with no row
    description: str = ""
    distribution: str = ""
    version: str = ""
    needs: list[str] = []
    provides: str | None = None
    why: str = ""


def entries(host: Host) -> list[Entry]:
    rows = host.composition.rows
    found = [_mounted(host, mount) for mount in host.tree.mounts.values()]
    for row in rows:
        if row.disabled:
            found.append(
                Entry(
                    row.id,
                    str(row.name),
                    "disabled",
                    why=f"{row.id} is disabled by {row.layers[-1]}",
                )
            )
    points, used = host.installed["dsh.plugins"], {row.name for row in rows}
    for name in sorted(points.keys() - used):
        why = f"{name} is installed, and no row names it. Run: dsh plugin enable {name}"
        found.append(Entry(name, name, "available", why=why))
    for entry in found:
        if (point := points.get(entry.name)) and point.dist:
            metadata = point.dist.metadata
            entry.distribution, entry.version = metadata["Name"], metadata["Version"]
            entry.description = entry.description or metadata.get("Summary") or ""
    return found


def _mounted(host: Host, mount: Mount) -> Entry:
    entry = Entry(mount.id, str(mount.spec.row.name), mount.state, provides=mount.provides)
    entry.why = "" if mount.state == "active" else host.tree.graph.why(mount)
    if plugin := mount.spec.plugin:
        entry.description, entry.needs = plugin.description, need_names(plugin)
    return entry


def table(found: list[Entry]) -> Table:
    listing = Table("row", "state", "version", "what it does", box=None, pad_edge=False)
    listing.columns[0].no_wrap = True
    for it in found:
        links = (
            it.provides and f"provides {it.provides}",
            f"needs {', '.join(it.needs)}" if it.needs else "",
        )
        about = Text(printable(it.description))
        if line := "; ".join(part for part in links if part):
            about.append(f"\n{line}", "dim")
        if it.state in _COLOURS and it.why:
            about.append(f"\n{printable(it.why)}", _COLOURS[it.state])
        state = Text(it.state, _COLOURS.get(it.state, "dim"))
        listing.add_row(Text(printable(it.id)), state, Text(it.version or "-"), about)
    return listing


def why(host: Host, name: str) -> Iterator[str]:
    known = entries(host)
    matches = [it for it in known if name in (it.id, it.name, it.id.rpartition(".")[0])]
    if not matches:
        raise ConfigError(
            f"no row or plugin is named {name!r}.{nearest(name, (it.id for it in known))}"
        )
    graph = host.tree.graph
    for entry in matches:
        yield entry.why or f"{entry.id} is active"
        if mount := host.tree.mounts.get(entry.id):
            yield f"  from: {', '.join(mount.spec.row.layers)}"
            for need in mount.spec.plugin.needs if mount.spec.plugin else ():
                provider = graph.provider_for(mount, need)
                source = f"{provider.id}, {provider.state}" if provider else "nothing provides it"
                yield f"  needs {need.service} ({need.kind}): {source}"
            users = [user.id for live in (False, True) for user, _ in graph.users_of(mount, live)]
            if mount.provides:
                yield f"  provides {mount.provides} to: {', '.join(users) or 'nobody'}"


def _edges(host: Host, mount: Mount) -> Iterator[tuple[Mount, str, bool]]:
    """Each user of `mount`, the service, and whether it is required."""
    for live in (False, True):
        for user, need in host.tree.graph.users_of(mount, live):
            yield user, need.service, need.kind == "required"


def outline(host: Host) -> Outline:
    """Under each row, those that need it. A row's own users are shown once."""
    top, expanded = Outline(escape(host.profile)), set[str]()
    mounts = host.tree.mounts.values()

    def add(parent: Outline, mount: Mount) -> None:
        label = Text(printable(mount.id), _COLOURS.get(mount.state, ""))
        label.append(f" ({mount.provides})" if mount.provides else "", "dim")
        label.append("" if mount.state == "active" else f" {mount.state}")
        users = [user for user, _ in host.tree.graph.users_of(mount)]
        branch = parent.add(label.append(" …" if users and mount.id in expanded else ""))
        if mount.id not in expanded:
            expanded.add(mount.id)
            for user in users:
                add(branch, user)

    roots = [it for it in mounts if not set(host.tree.graph.providers_of(it)).intersection(mounts)]
    for mount in (*roots, *mounts):
        if mount.id not in expanded:
            add(top, mount)
    return top


def mermaid(host: Host) -> Iterator[str]:
    nodes = {mount: f"n{at}" for at, mount in enumerate(host.tree.mounts.values())}
    yield "flowchart LR"
    for mount, node in nodes.items():
        yield f'  {node}["{_label(mount.id)}"]{"" if mount.state == "active" else ":::idle"}'
    for mount, node in nodes.items():
        for user, service, required in _edges(host, mount):
            yield f'  {node} {"-->" if required else "-.->"}|"{_label(service)}"| {nodes[user]}'
    yield "  classDef idle stroke:#d33,stroke-dasharray:4"


def _label(text: str) -> str:
    return re.sub(r"[^\w./ -]", lambda it: f"#{ord(it[0])};", text)
