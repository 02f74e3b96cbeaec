"""Imports plugins that are named by path.

A folder becomes a package of its own, so its files import each other with `from .other import x`
and none of them can hide a library of the same name.
"""

import importlib
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from ._errors import DshError
from ._events import Event
from ._plugin import Plugin
from ._services import service_name

PREFIX = "dsh_local_"


class FreshLoader(SourceFileLoader):
    """Compiles from source: cached bytecode misses an edit of the same size in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None, /
    ) -> ModuleSpec | None:
        if not name.startswith(PREFIX) or not path:
            return None
        return FileFinder(path[0], (FreshLoader, [".py"])).find_spec(name)


def module_name(path: Path) -> str:
    return f"{PREFIX}{zlib.crc32(bytes(path.parent)):08x}.{path.name.removesuffix('.py')}"


def import_path(path: Path) -> ModuleType:
    package, _, stem = (name := module_name(path)).partition(".")
    if "." in stem:
        raise DshError(f"{path.name} cannot be imported. Rename it without the extra dot.")
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path.parent)]
        sys.modules[package] = module_from_spec(spec)
    return importlib.import_module(name)


def plugins_in(module: ModuleType) -> list[Plugin]:
    """The plugins that `module` defines. One that holds only a contract has none."""
    values = list(vars(module).values())

    def own(name: str) -> bool:
        return f"{name}.".startswith(f"{module.__name__}.")

    found = [it for it in values if isinstance(it, Plugin) and own(it.function.__module__)]
    contracts = (
        isinstance(it, Event) or (isinstance(it, type) and own(it.__module__) and service_name(it))
        for it in values
    )
    if not found and not any(contracts):
        raise DshError(
            "it defines no plugin. Put @plugin on a function, or start a helper's name with `_`."
        )
    return found
