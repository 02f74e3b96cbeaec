"""Watches folders, not files, since editors replace files. Content decides what has changed."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import watchfiles

from ._engine import Engine

_STEP_MS = 10  # saves that follow each other within this time make one reload
_IDLE_MS = 200


class _Layout:
    """The folders to watch, and the names by which dsh knows the files in them."""

    def __init__(self, engine: Engine) -> None:
        home = engine.host.home
        self.size = _size(engine)
        self._config = {*engine.saves.config_files, home.plugins, home.profiles, home.site}
        self._listed = {home.plugins, home.site}
        files, folders = list(engine.saves.config_files), {home.path, *self._listed, home.profiles}
        for root in {*engine.units.roots.values(), *home.plugins.glob("[!.]*")}:
            if root.suffix == ".py":
                files.append(root)
            elif root.name != "__pycache__":
                folders.add(root)
                folders.update(Path(it) for it, _, _ in os.walk(root) if "__pycache__" not in it)
        self._links = {file.resolve(): file for file in files if file.is_symlink()}
        folders.update(file.parent for file in (*files, *self._links))
        # The return of a folder that is gone shows in the nearest one that is left.
        self.folders = {next(filter(Path.is_dir, (it, *it.parents))) for it in folders}

    def relevant(self, names: set[str]) -> set[Path]:
        paths = {self._links.get(path, path) for path in map(Path, names)}
        return {
            it
            for it in paths
            if it.suffix == ".py"
            or it in self._config
            or it in self.folders
            or (it.name != "__pycache__" and (it.parent in self._listed or it.is_dir()))
        }


def _size(engine: Engine) -> tuple[int, int]:
    return len(engine.units.roots), id(engine.host.composition)


async def watch_files(engine: Engine) -> None:
    engine.host.home.folder()
    while True:
        with suppress(FileNotFoundError):  # a folder went between listing and watching
            await _watch_until_the_folders_change(engine)


async def _watch_until_the_folders_change(engine: Engine) -> None:
    layout, armed = _Layout(engine), False
    events: AsyncGenerator[set[tuple[Any, str]]] = watchfiles.awatch(  # pyright: ignore[reportUnknownMemberType]
        *layout.folders,
        watch_filter=None,
        recursive=False,
        step=_STEP_MS,
        debounce=_IDLE_MS,
        rust_timeout=_IDLE_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    async with aclosing(events):
        async for batch in events:
            paths = layout.relevant({name for _, name in batch})
            replaced = paths & layout.folders  # a watch stays with the old folder of that name
            if not armed:  # look for what was saved before the watch began
                paths |= {engine.host.home.patch, *engine.units.roots.values()}
                armed = True
            if paths:
                await engine.reload(paths)
            if replaced:
                return
            if layout.size != _size(engine) or any(path.suffix != ".py" for path in paths):
                watched, layout = layout.folders, _Layout(engine)
                if layout.folders != watched:
                    return
