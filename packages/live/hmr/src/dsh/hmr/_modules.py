"""Two versions of some modules, of which one at a time is what `import` finds."""

import sys
from collections.abc import Collection
from contextlib import suppress
from types import ModuleType

from dsh.core import Sources, unit_name

from ._units import Edits


class Versions:
    """At first the other version is the edited files, with none of `units` imported yet."""

    def __init__(self, sources: Sources, units: Collection[str], edits: Edits) -> None:
        self._pinned = sources.pinned
        self._units = units
        self._files = dict(edits)
        self._modules: dict[str, ModuleType] = {}
        self._showing_new = False

    def show_new(self) -> None:
        if not self._showing_new:
            self._exchange()

    def show_old(self) -> None:
        if self._showing_new:
            self._exchange()

    def _exchange(self) -> None:
        self._showing_new = not self._showing_new
        for path, content in self._files.items():
            self._files[path] = self._pinned.pop(path, None)
            if content is not None:
                self._pinned[path] = content
        prefixes = tuple(self._units)
        names = [it for it in sys.modules if it.startswith(prefixes) and unit_name(it) in prefixes]
        arriving, self._modules = self._modules, {name: sys.modules.pop(name) for name in names}
        sys.modules.update(arriving)
        # `from package import module` asks the package's attribute before sys.modules.
        for unit in self._units:
            package, _, name = unit.rpartition(".")
            if package in sys.modules and unit in arriving:
                setattr(sys.modules[package], name, arriving[unit])
            elif package in sys.modules:
                with suppress(AttributeError):
                    delattr(sys.modules[package], name)
