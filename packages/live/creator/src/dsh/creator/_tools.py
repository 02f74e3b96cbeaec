"""The `cordis_*` tools."""

import re
from typing import Annotated, Literal

import msgspec

from dsh.core import Context, Gate, Host
from dsh.creations import Defined, Undefined
from dsh.tools import ToolCall, ToolError, Tools

from . import _inspection
from ._trial import is_confined, try_out
from ._workshop import Workshops

MAX_SOURCE = 200_000


class Code(msgspec.Struct):
    host: Annotated[str, msgspec.Meta(description="The plugin's Python source.")]
    test: Annotated[str, msgspec.Meta(description="Its tests; see the guide.")] = ""


def register_tools(ctx: Context, host: Host, tools: Tools, workshops: Workshops) -> None:
    @tools.register(ctx)
    async def cordis_define(
        call: ToolCall,
        plugin: Annotated[str, "Its id, in kebab-case. A known id adds a version."],
        name: str,
        purpose: str,
        code: Code,
    ) -> str:
        """Save a version of a plugin. Nothing runs until cordis_run."""
        if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", plugin) or len(plugin) > 40:
            raise ToolError("write the id with up to 40 lower-case letters, digits and -.")
        if len(code.host) + len(code.test) > MAX_SOURCE:
            raise ToolError(f"the code is over {MAX_SOURCE:,} characters. Split the plugin.")
        version = f"v{workshops.of(call.agent).creations.definitions + 1}"
        call.agent.session.append(Defined(plugin, version, name, purpose, code.host, code.test))
        return f"Defined pluginId={plugin} packageId={version}."

    @tools.register(ctx, timeout=None)
    async def cordis_run(
        call: ToolCall,
        pluginId: str,
        packageId: Annotated[str | None, "The version; by default the newest."] = None,
        mode: Literal["run", "update"] = "run",
    ) -> str:
        """Try a version in a sandbox, get approval, and mount it in place of any other."""
        agent, workshop = call.agent, workshops.of(call.agent)
        defined, before = workshop.version(pluginId, packageId), set(tools.all(agent.ctx))
        others = [workshop.version(*it) for it in workshop.mounted.items() if it[0] != pluginId]
        if not is_confined(agent):
            await workshop.approve(defined, "There is no sandbox to try it in first.", call.id)
        async with ctx.require(Gate).paused():
            verdict = await try_out(agent, defined, others)
        await workshop.approve(defined, f"{defined.purpose} {verdict}", call.id)
        await workshop.switch(pluginId, defined.version)
        new = ", ".join(name for name in tools.all(agent.ctx) if name not in before)
        return f"{verdict} {pluginId} {defined.version} runs now." + (
            f" New tools: {new}." if new else ""
        )

    @tools.register(ctx)
    async def cordis_stop(call: ToolCall, pluginId: str) -> str:
        """Unmount one of your plugins. Its versions stay."""
        workshop = workshops.of(call.agent)
        workshop.creation(pluginId)
        await workshop.switch(pluginId, None)
        return f"{pluginId} is stopped."

    @tools.register(ctx)
    async def cordis_undefine(call: ToolCall, pluginId: str) -> str:
        """Unmount one of your plugins and forget its versions."""
        await cordis_stop(call, pluginId)
        call.agent.session.append(Undefined(pluginId))
        return f"{pluginId} is removed."

    @tools.register(ctx, read_only=True)
    async def cordis_inspect_list(call: ToolCall) -> str:
        """List the plugins that you run on, with the services they provide."""
        return _inspection.list_tree(host, call.agent)

    @tools.register(ctx, read_only=True)
    async def cordis_inspect_self(
        call: ToolCall, pluginId: str | None = None, packageId: str | None = None
    ) -> str:
        """List your own plugins and versions; with pluginId, show a version's source."""
        workshop = workshops.of(call.agent)
        if pluginId is None:
            listed = (_inspection.describe(*it) for it in workshop.creations.plugins.items())
            return "\n".join(listed) or "You have defined no plugin."
        it = workshop.version(pluginId, packageId)
        summary = _inspection.describe(pluginId, workshop.creation(pluginId))
        return f"{summary}\n\n# {it.version}\n{it.source}" + (
            f"\n\n# tests\n{it.test}" if it.test else ""
        )

    @tools.register(ctx, read_only=True)
    async def cordis_inspect_query(
        call: ToolCall,
        provider: _inspection.Provider,
        method: Annotated[str | None, "The name to look up; without it, lists the names."] = None,
    ) -> str:
        """Read the plugin guide, or the contract of a service, event, tool or row."""
        return _inspection.query(host, tools, call.agent, provider, method)
