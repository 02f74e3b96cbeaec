"""What installed distributions advertise through entry points."""

import importlib
from collections import defaultdict
from typing import Literal

from importlib_metadata import EntryPoint, distributions  # pyright: ignore[reportUnknownVariableType]

from ._home import Home

Group = Literal["dsh.plugins", "dsh.bundles", "dsh.profiles", "dsh.commands"]


def is_own(point: EntryPoint) -> bool:
    """Whether it is part of dsh: the `dsh` namespace is not for other people's plugins."""
    return point.value.startswith("dsh.")


class Installed:
    """Covers the Python environment, then each folder in `$DSH_HOME/site`."""

    def __init__(self, home: Home, safe: bool = False) -> None:
        self._home = home
        self._safe = safe
        self._groups: defaultdict[str, dict[str, EntryPoint]] = defaultdict(dict)
        self._scan()

    def __getitem__(self, group: Group) -> dict[str, EntryPoint]:
        return self._groups[group]

    def refresh(self) -> None:
        importlib.invalidate_caches()
        self._groups.clear()
        self._scan()

    def _scan(self) -> None:
        self._add_site()
        for distribution in distributions():
            for point in distribution.entry_points:
                if point.group.startswith("dsh."):
                    self._groups[point.group].setdefault(point.name, point)

    def _add_site(self) -> None:
        if self._safe or not self._home.site.is_dir():
            return
        import site

        for folder in sorted(self._home.site.glob("[!.]*")):
            site.addsitedir(str(folder))  # again each time: a new version may bring a .pth file
