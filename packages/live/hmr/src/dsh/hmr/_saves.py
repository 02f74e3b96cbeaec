"""What has been saved since the running tree was made."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from dsh.core import Host

from ._site import Site
from ._units import Edits, Units, read

CONFIG = ""  # stands, among the names of units, for all that the rows are made from
_EDITOR_SECONDS = 0.15


class Saves:
    def __init__(self, host: Host, units: Units) -> None:
        self.rejected: dict[str, Edits] = {}  # saved and tried, but not running
        self.site = Site(host)
        self._host = host
        self._units = units
        self.mounted: Edits = dict.fromkeys(self.config_files)
        self.mounted |= host.composition.files
        self.mounted |= {
            row.path: b""
            for row in host.composition.rows
            if row.path and row.path.parent == host.home.plugins
        }
        self.mounted |= self.site.records()

    @property
    def config_files(self) -> list[Path]:
        host = self._host
        own = [host.home.patch, host.home.profiles / f"{host.profile}.yml"]
        return list(dict.fromkeys([*own, *host.composition.files]))

    async def find(self, paths: Collection[Path] | None) -> dict[str, Edits]:
        """The edits among `paths` that have not been tried; with None, all edits."""
        self._units.discover()
        if paths is None:
            names = {CONFIG, *self._units.roots}
        else:
            names = {unit for unit in map(self._units.of_file, paths) if unit}
            if not all(path in self._host.sources.pinned and path.exists() for path in paths):
                roots = self._units.roots.items()  # a folder around them may have been replaced
                names |= {CONFIG, *(it for it, root in roots if root.parent in paths)}
        found = self._differences(names)
        # Editors empty a file, or move it away, for a moment while they save.
        if any(self._emptied(path, it) for edits in found.values() for path, it in edits.items()):
            await asyncio.sleep(_EDITOR_SECONDS)
            found = self._differences(names)
        for name in names - found.keys():
            if self.rejected.get(name):  # the user has taken the edit back
                self._approve_running(self.rejected.pop(name))
        return {k: v for k, v in found.items() if paths is None or self.rejected.get(k) != v}

    def _approve_running(self, paths: Collection[Path]) -> None:
        """Only the last approval counts, and that may have been of the edit."""
        host = self._host
        for path in filter(host.trust.is_exposed, paths):
            if running := host.sources.pinned.get(path) or host.composition.files.get(path):
                host.trust.approve(path, running)

    def _differences(self, names: set[str]) -> dict[str, Edits]:
        found = self._units.edits(names - {CONFIG})
        if CONFIG in names and (state := self._config_state()) != self.mounted:
            found[CONFIG] = state
        return found

    def _config_state(self) -> Edits:
        state: Edits = {path: read(path) for path in self.config_files}
        return state | dict.fromkeys(self._host.home.plugin_sources(), b"") | self.site.records()

    def _emptied(self, path: Path, content: bytes | None) -> bool:
        """Whether a file that had content has none now, or a new plugin has none yet."""
        if content or read(path) or path.is_dir():
            return False
        known = self.mounted.get(path) or self._host.sources.pinned.get(path)
        return bool(known) or (path.parent == self._host.home.plugins and path not in self.mounted)
