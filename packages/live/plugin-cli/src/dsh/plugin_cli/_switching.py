"""Enables and disables rows in the home's patch, after trying the change on a tree of its own."""

import os
from contextlib import suppress
from pathlib import Path

from dsh.core import ConfigError, Host, Row, nearest
from dsh.patch_edit import PatchFile


async def enable(host: Host, name: str, instead_of: str | None = None) -> str:
    rows = {row.id: row for row in host.composition.rows}
    patch = PatchFile(host.home.patch)
    if Path(name).suffix == ".py" or "/" in name:
        name = os.path.abspath(os.path.expanduser(name))
    if instead_of:
        row = _row(rows, instead_of)._replace(name=name, config={}, disabled=False)
        patch.set(row.id, name=name, config={}, disabled=False)
    elif found := rows.get(name) or next((it for it in rows.values() if it.name == name), None):
        if not found.disabled:
            return f"{found.id} is enabled already."
        row = found._replace(disabled=False)
        patch.set(row.id, disabled=False)
    else:
        points = host.installed["dsh.plugins"]
        if name not in points and not os.path.isabs(name):
            hint = nearest(name, {*rows, *points}) or " Install it with `dsh plugin add`."
            raise ConfigError(f"no row or plugin is named {name!r}.{hint}")
        row = Row(Path(name).stem if os.path.isabs(name) else name, name)
        if row.id in rows:
            raise ConfigError(f"a row has the id {row.id!r}. Rename the file, or use --instead-of.")
        patch.insert(row.id, name)
    _approve(host, row)
    await _try(host, rows | {row.id: row}, f"{name} is not enabled")
    _save(host, patch)
    waiting = [it for it in host.tree.mounts.values() if it.id == row.id and it.state != "active"]
    return "\n".join(
        [f"Enabled {row.id} in {host.home.patch}.", *map(host.tree.graph.why, waiting)]
    )


async def disable(host: Host, name: str) -> str:
    rows = {row.id: row for row in host.composition.rows}
    if (row := _row(rows, name)).disabled:
        return f"{row.id} is disabled already."
    await _try(host, rows | {row.id: row._replace(disabled=True)}, f"{name} stays enabled")
    _save(host, PatchFile(host.home.patch).set(row.id, disabled=True))
    return f"Disabled {row.id} in {host.home.patch}."


def _approve(host: Host, row: Row) -> None:
    """Naming a plugin is the user's approval of it, and of no other."""
    host.trust.everything = True
    with suppress(ConfigError):  # trying the row reports it
        host.prepare([row])
    host.trust.everything = False


def _row(rows: dict[str, Row], name: str) -> Row:
    if row := rows.get(name) or next((it for it in rows.values() if it.name == name), None):
        return row
    raise ConfigError(f"no row has the id {name!r}.{nearest(name, rows)}")


async def _try(host: Host, rows: dict[str, Row], refusal: str) -> None:
    try:
        specs = host.prepare(row for row in rows.values() if not row.disabled)
        problems = list(map(str, (await host.tree.apply(specs, atomic=True)).failures))
    except ConfigError as error:
        rivals = " To replace a row, add --instead-of ROW." if "both provide" in str(error) else ""
        problems = [f"{error}{rivals}"]
    if problems:
        more = [f"and {len(problems) - 5} more"] if len(problems) > 5 else []
        text = "\n".join([f"{refusal}:", *problems[:5], *more])
        raise ConfigError(text.replace("<code>: ", ""))  # the row is in no file yet


def _save(host: Host, patch: PatchFile) -> None:
    patch.save()
    try:
        host.compose()
    except ConfigError:
        patch.restore()
        raise
