"""What the model can find out about the tree that it runs on."""

from typing import Literal

from dsh import catalog
from dsh.agent import Agent
from dsh.core import Host, Mount, known_events, nearest
from dsh.creations import Creation
from dsh.tools import ToolError, Tools

from ._guide import GUIDE

Provider = Literal["guide", "services", "events", "tools", "config"]


def _visible(host: Host, agent: Agent) -> list[Mount]:
    scopes = set(agent.ctx.scope.chain())
    return [mount for mount in host.tree.mounts.values() if mount.scope in scopes]


def list_tree(host: Host, agent: Agent) -> str:
    lines: list[str] = []
    for mount in _visible(host, agent):
        provides = f" -> {mount.provides}" if mount.provides else ""
        state = "" if mount.state == "active" else f" [{host.tree.graph.why(mount)}]"
        about = mount.spec.plugin.description if mount.spec.plugin else ""
        lines.append(f"{mount.id}{provides}{state}: {about}")
    return "\n".join(lines)


def describe(name: str, creation: Creation) -> str:
    def line(version: str) -> str:
        it, failure = creation.versions[version], creation.failures.get(version)
        state = "running" if version == creation.running else failure and f"failed: {failure}"
        return f"  {version} {it.name}: {it.purpose}{f' [{state}]' if state else ''}"

    return "\n".join([name, *map(line, creation.versions)])


def query(host: Host, tools: Tools, agent: Agent, provider: Provider, name: str | None) -> str:
    if provider == "guide":
        return GUIDE
    plugins = {it.id: it.spec.plugin for it in _visible(host, agent) if it.spec.plugin}
    classes, events = catalog.service_classes(plugins.values()), known_events()
    offered = tools.offered(agent.ctx)
    known = {"services": classes, "events": events, "tools": offered, "config": plugins}[provider]
    if name is None:
        return f"Give one of these as `method`: {', '.join(known)}"
    if name not in known:
        raise ToolError(f"{provider} has no {name!r}.{nearest(name, known)}")
    if provider == "services":
        return catalog.services({name: classes[name]}, plugins)
    if provider == "events":
        return catalog.events([events[name]])
    if provider == "tools":
        return catalog.tools([(offered[name].owner, offered[name].schema)])
    return catalog.config({name: plugins[name]})
