"""Enabling, disabling and configuring. Each edits the user's patch and runs one reload."""

from dsh.core import Context, DshError, Host, nearest
from dsh.reload import Reloader
from dsh.web import Form, Reply, Web, change_row

from ._entries import Entry, entries
from ._forms import config_from


class _Switch(Form, frozen=True):
    row: str


class _Configure(_Switch, frozen=True):
    config: dict[str, str] = {}  # noqa: RUF012 - a Struct copies its defaults


def offer_switches(ctx: Context, web: Web, host: Host) -> None:
    def find(name: str) -> Entry:
        if name not in (known := entries(host)):
            raise DshError(f"there is no plugin {name!r}.{nearest(name, known)}")
        return known[name]

    def row_id(entry: Entry) -> str:
        if entry.row is None:
            raise DshError(f"{entry.id} was mounted by another plugin, so no patch can change it.")
        return entry.row.id

    @web.action(ctx, "plugin.enable")
    async def enable(form: _Switch) -> Reply:
        if (entry := find(form.row)).state == "available":
            return Reply(toast=(await change_row(ctx, entry.id, name=entry.id)).text)
        return Reply(toast=(await change_row(ctx, row_id(entry), disabled=False)).text)

    @web.action(ctx, "plugin.disable")
    async def disable(form: _Switch) -> Reply:
        mount = (entry := find(form.row)).mount
        stopped = host.tree.graph.affected([mount] if mount else [])
        if mount and (
            mount.provides in ("app", "reloader") or any(it.id == ctx.name for it in stopped)
        ):
            raise DshError(f"this page needs {entry.id}. To disable it, edit {host.home.patch}.")
        return Reply(toast=(await change_row(ctx, row_id(entry), disabled=True)).text)

    @web.action(ctx, "plugin.configure")
    async def configure(form: _Configure) -> Reply:
        entry = find(form.row)
        config = config_from(entry, form.config)
        return Reply(toast=(await change_row(ctx, row_id(entry), config=config)).text)

    @web.action(ctx, "plugin.reload")
    async def reload() -> Reply:
        if not (report := await ctx.require(Reloader).reload()).succeeded:
            raise DshError(report.text)
        return Reply(toast=report.text)

    @web.action(ctx, "plugin.force")
    async def force() -> None:
        host.gate.force()
