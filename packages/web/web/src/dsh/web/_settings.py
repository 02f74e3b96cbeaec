"""For pages that edit the user's configuration: secrets stay here, and a bad edit is undone."""

import re
from typing import Any, cast

from dsh.core import Context, DshError, Host
from dsh.reload import Reloaded, Reloader

HIDDEN = "(hidden)"
_SECRET = re.compile(r"(?i)(key|token|secret|password|authorization|^headers|^env)s?$")
_VARIABLE = re.compile(r"(\w+ )?\$\{\w+\}")


def conceal(value: object, secret: bool = False) -> Any:
    """`value` with `HIDDEN` for each text under a name such as `api_key`, `headers` or `env`."""
    if isinstance(value, dict):
        pairs = cast(dict[Any, Any], value).items()
        return {name: conceal(it, secret or _is_secret(str(name))) for name, it in pairs}
    if isinstance(value, list):
        return [conceal(it, secret) for it in cast(list[Any], value)]
    hides = secret and isinstance(value, str) and value and not _VARIABLE.fullmatch(value)
    return HIDDEN if hides else value


def _is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def reveal(value: object, stored: Any) -> Any:
    """The reverse: each `HIDDEN` becomes what is stored in its place."""
    if isinstance(value, dict):
        known = cast(dict[Any, Any], stored if isinstance(stored, dict) else {})
        return {
            name: reveal(it, known.get(name)) for name, it in cast(dict[Any, Any], value).items()
        }
    if isinstance(value, list):
        known = dict(enumerate(cast(list[Any], stored if isinstance(stored, list) else [])))
        return [reveal(it, known.get(at)) for at, it in enumerate(cast(list[Any], value))]
    if value == HIDDEN and not isinstance(stored, str):
        raise DshError(f"nothing is stored where {HIDDEN} stands. Write the value itself.")
    return stored if value == HIDDEN else value


async def change_row(ctx: Context, row_id: str, name: str | None = None, **fields: Any) -> Reloaded:
    """Set fields of a row in the user's patch, or with `name` insert it, and reload.

    Raises DshError, with the file as it was, unless the reload commits.
    """
    from dsh.patch_edit import PatchFile

    host, reloader = ctx.require(Host), ctx.require(Reloader)
    if (row := next((it for it in host.composition.rows if it.id == row_id), None)) and (
        later := [layer for layer in row.layers if layer.startswith("--patch")]
    ):
        raise DshError(f"{later[-1]} sets the row {row_id}, and would win. Edit that file.")
    patch = PatchFile(host.home.patch)
    (patch.insert(row_id, name) if name else patch.set(row_id, **fields)).save()
    if not (report := await reloader.reload([host.home.patch])).succeeded:
        patch.restore()
        raise DshError(report.text)
    return report
