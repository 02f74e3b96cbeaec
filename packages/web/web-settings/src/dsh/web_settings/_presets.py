"""Work modes. The user's own are files in `$DSH_HOME/presets`, and are edited as such."""

import re
from pathlib import Path

from dsh.core import Context, DshError, Home, write_whole
from dsh.presets import STANDARD, Presets
from dsh.web import Form, Markup, Reply, Visit, Web

from ._files import templates


class _Name(Form, frozen=True):
    name: str


class _Preset(_Name, frozen=True):
    source: str
    replace: bool = False


def offer_presets(ctx: Context, web: Web, home: Home) -> None:
    folder = home.path / "presets"

    def own_file(name: str) -> Path | None:
        file = ctx.require(Presets).file(name)
        return file if file and file.parent == folder else None

    def source(name: str) -> str:
        file = ctx.require(Presets).file(name)
        return file.read_text("utf-8-sig") if file else ""

    @web.panel(ctx, "Work modes", "settings")
    def presets(visit: Visit) -> Markup | None:
        known = ctx.get(Presets)
        values = {"own_file": own_file, "source": source}
        return known and templates.draw("presets.html", visit, presets=known.list(), **values)

    @web.action(ctx, "settings.preset")
    async def save(form: _Preset) -> Reply:
        name = form.name.strip()
        if not re.fullmatch(r"\w[\w-]{0,63}", name) or name == STANDARD:
            raise DshError(f"name it with letters, digits and dashes, and not {STANDARD!r}.")
        if (file := own_file(name)) and not form.replace:
            raise DshError(f"you have a work mode {name!r} already. Edit that one, or rename this.")
        file, text = file or folder / f"{name}.yml", form.source.replace("\r\n", "\n").encode()
        ctx.require(Presets).check(file, text)
        home.folder(folder.name)
        write_whole(file, text)
        web.changed("settings")
        return Reply(toast="Saved.", go="/settings")

    @web.action(ctx, "settings.forget-preset")
    async def remove(form: _Name) -> Reply:
        if (file := own_file(form.name)) is None:
            raise DshError(f"{form.name!r} is not one of your own work modes.")
        file.unlink()
        web.changed("settings")
        return Reply(toast="Removed.", go="/settings")
