"""One agent's own plugins. The log says which versions run; this keeps the tree in line with it.

They are mounted in the agent's scope, where no other work runs, so a change waits for nobody.
"""

import difflib
import hashlib
from collections import Counter
from pathlib import Path

from dsh.agent import Agent
from dsh.approval import ApprovalRequest, Approvals
from dsh.core import ConfigError, Context, Host, Row, nearest
from dsh.creations import Creation, Creations, Defined, Switched
from dsh.tools import ToolError


class Workshop:
    def __init__(self, ctx: Context, host: Host, approvals: Approvals, agent: Agent) -> None:
        self.agent = agent
        self.mounted: dict[str, str] = {}  # the version of each plugin
        self.clean_uses = Counter[str]()
        self.faults: dict[str, str] = {}  # by plugin: reasons to go back, not yet acted on
        self._ctx = ctx
        self._host = host
        self._approvals = approvals

    @property
    def creations(self) -> Creations:
        return self.agent.session.project(Creations)

    def creation(self, plugin: str) -> Creation:
        if plugin not in (known := self.creations.plugins):
            raise ToolError(f"you have defined no plugin {plugin!r}.{nearest(plugin, known)}")
        return known[plugin]

    def version(self, plugin: str, version: str | None) -> Defined:
        versions = self.creation(plugin).versions
        if version and version not in versions:
            raise ToolError(f"{plugin} has no version {version!r}. It has: {', '.join(versions)}.")
        return versions[version or list(versions)[-1]]

    def plugin_of(self, row: str | None) -> str | None:
        """Which of these plugins a row belongs to."""
        return next(
            (it for it in self.mounted if (row or "").startswith(f"{self._branch(it)}/")), None
        )

    def approved(self, defined: Defined) -> bool:
        return self._host.trust.approved(self._path(defined), defined.source.encode())

    async def approve(self, defined: Defined, reason: str, call_id: str = "") -> None:
        """Raises ToolError unless the user has approved that source, or does so now."""
        if self.approved(defined):
            return
        detail, syntax = defined.source, "python"
        if running := self.mounted.get(defined.plugin):
            old = self.version(defined.plugin, running).source
            lines = difflib.unified_diff(
                old.splitlines(), detail.splitlines(), running, defined.version, lineterm=""
            )
            detail, syntax = "\n".join(lines), "diff"
        request = ApprovalRequest(
            agent=self.agent,
            tool="cordis_run",
            call_id=call_id,
            reason=f"The agent's plugin {defined.plugin} would run outside the sandbox. {reason}",
            detail=detail,
            syntax=syntax,
        )
        decision = await self._approvals.ask(request)
        if not decision.allowed:
            raise ToolError(f"{decision.refusal} (A run with nobody to ask needs --trust.)")
        self._host.trust.approve(self._path(defined), defined.source.encode())

    async def switch(self, plugin: str, version: str | None, failure: str = "") -> None:
        """Mount that version in place of any other, or raise ToolError and change nothing."""
        await self._mount(plugin, version)
        self.agent.session.append(Switched(plugin, version, failure))

    async def give_up(self, plugin: str, why: str) -> str:
        """Go back to the last good version. Returns what to tell the model."""
        failed = self.mounted.get(plugin)
        good = (
            self.version(plugin, it) for it in reversed(self.creation(plugin).good) if it != failed
        )
        for version in (*(it.version for it in good if self.approved(it)), None):
            try:
                await self.switch(plugin, version, why)
            except ToolError:
                continue
            now = f"{version} runs again" if version else "It is stopped"
            return f"Your plugin {plugin} {failed} failed: {why}\n{now}."
        return f"Your plugin {plugin} {failed} failed, and others depend on it: {why}"

    async def restore(self) -> list[str]:
        """Mount what the log says is running. Returns what to tell the model of the rest."""
        news: list[str] = []
        for plugin, creation in list(self.creations.plugins.items()):
            if creation.running and self.mounted.get(plugin) != creation.running:
                try:
                    await self.approve(creation.current, "It ran earlier in this session.")
                    await self._mount(plugin, creation.running)
                except ToolError as error:
                    self.agent.session.append(Switched(plugin))
                    news.append(f"Your plugin {plugin} could not be restored: {error}")
        return news

    async def _mount(self, plugin: str, version: str | None) -> None:
        if self._ctx.closed:
            raise ToolError("nothing was changed, as dsh reloaded during this call. Repeat it.")
        tree, rows = self._host.tree, list[Row]()
        if version:
            path = self._path(defined := self.version(plugin, version))
            self._host.home.folder("created")
            path.write_bytes(defined.source.encode())
            rows.append(Row(plugin, str(path)))
        try:
            outcome = await tree.attach(self._ctx, self._branch(plugin), self._host.prepare(rows))
        except ConfigError as error:
            raise ToolError(f"nothing was changed: {error}") from None
        if not outcome.committed:
            raise ToolError("\n".join(["nothing was changed:", *map(str, outcome.failures)]))
        self.mounted.pop(plugin, None)
        self.mounted |= {plugin: version} if version else {}
        self.faults.pop(plugin, None)
        del self.clean_uses[plugin]

    def _branch(self, plugin: str) -> str:
        return f"{self.agent.id}:{plugin}"

    def _path(self, defined: Defined) -> Path:
        digest = hashlib.sha256(defined.source.encode()).hexdigest()[:24]
        return self._host.home.path / "created" / f"p{digest}.py"


class Workshops:
    def __init__(self, ctx: Context, host: Host, approvals: Approvals) -> None:
        self.open: dict[str, Workshop] = {}
        self._ctx = ctx
        self._host = host
        self._approvals = approvals

    def of(self, agent: Agent) -> Workshop:
        if agent.id not in self.open:
            ctx = self._ctx.within(agent.ctx)
            ctx.defer(lambda: self.open.pop(agent.id), "workshop")
            self.open[agent.id] = Workshop(ctx, self._host, self._approvals, agent)
        return self.open[agent.id]
