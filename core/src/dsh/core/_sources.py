"""Imports the plugins whose source may change while dsh runs.

Their code comes from a pinned copy of each file, not from disk or cached bytecode. So it is the
approved content that runs, an edit of the same size in the same second is seen, and a version that
was rolled back never reads the broken file through a lazy import.

A folder of plugins becomes a package of its own: its files import each other with
`from .other import x`, and none of them can hide a library of the same name.
"""

import importlib
import sys
import sysconfig
import zlib
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from ._errors import DshError
from ._events import Event
from ._plugin import Plugin
from ._services import service_name

_LOCAL = "dsh_local_"


def unit_name(module: str) -> str:
    """The file or package that is reloaded as a whole with `module`."""
    parts = module.split(".")
    return ".".join(parts[: 2 if parts[0] == "dsh" or parts[0].startswith(_LOCAL) else 1])


def local_name(path: Path) -> str:
    """The module that a file or package named by path is imported as."""
    return f"{_LOCAL}{zlib.crc32(bytes(path.parent)):08x}.{path.name.removesuffix('.py')}"


def source_files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root] if root.is_file() else []
    return [it for it in root.rglob("*.py") if it.stem.isidentifier() and it.is_file()]


def editable_root(unit: str) -> Path | None:
    """Where an importable unit lies, unless that is in the Python environment itself."""
    spec = find_spec(unit)
    if spec is None or not spec.origin or not spec.origin.endswith(".py"):
        return None
    if spec.origin.startswith(sysconfig.get_path("purelib")):
        return None
    origin = Path(spec.origin)
    return origin.parent if origin.name == "__init__.py" else origin


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: Path, read: Callable[[Path], bytes]) -> None:
        super().__init__(name, str(path))
        self._read = read

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._read(Path(self.path)), self.path)


class Sources:
    """A finder on `sys.meta_path`, from the first unit that it takes on until `close`."""

    def __init__(self, check: Callable[[Path, bytes], None]) -> None:
        self.roots: dict[str, Path] = {}  # by unit name
        self.pinned: dict[Path, bytes] = {}
        self._check = check
        self._packages: set[str] = set()

    def import_path(self, path: Path) -> ModuleType:
        package, _, stem = (name := local_name(path)).partition(".")
        if "." in stem:
            raise DshError(f"{path.name} cannot be imported. Rename it without the extra dot.")
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(path.parent)]
            sys.modules[package] = module_from_spec(spec)
        self._packages.add(package)
        self.take_on(name, path)
        return importlib.import_module(name)

    def take_on(self, unit: str, root: Path) -> None:
        """From now on, import `unit` from its files as they are pinned."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if self.roots.get(unit) != root:
            self.roots[unit] = root
            for file in source_files(root):
                self._read(file)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None, /
    ) -> ModuleSpec | None:
        unit = unit_name(name)
        if unit not in self.roots and not (path and name.partition(".")[0] in self._packages):
            return None
        stem = name.rpartition(".")[2]
        if name == unit and (root := self.roots.get(unit)):
            candidates = [root if root.suffix == ".py" else root / "__init__.py"]
        else:
            folder = Path(next(iter(path or ()), ""))
            candidates = [folder / f"{stem}.py", folder / stem / "__init__.py"]
        for file in candidates:
            if file in self.pinned or file.is_file():
                self.take_on(
                    unit, self.roots.get(unit) or (file if file.stem == stem else file.parent)
                )
                return spec_from_file_location(name, file, loader=_Loader(name, file, self._read))
        return None

    def close(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for name in [it for it in sys.modules if it.partition(".")[0] in self._packages]:
            del sys.modules[name]

    def _read(self, file: Path) -> bytes:
        if file not in self.pinned:
            self._check(file, content := file.read_bytes())
            self.pinned[file] = content
        return self.pinned[file]


def plugins_in(module: ModuleType) -> list[Plugin]:
    """The plugins that `module` defines. One that holds only a contract has none."""
    values = list(vars(module).values())

    def own(name: str) -> bool:
        return f"{name}.".startswith(f"{module.__name__}.")

    found = [it for it in values if isinstance(it, Plugin) and own(it.function.__module__)]
    contracts = (
        own(it.spec.__module__)
        if isinstance(it, Event)
        else isinstance(it, type) and own(it.__module__) and service_name(it)
        for it in values
    )
    if not found and not any(contracts):
        raise DshError(
            "it defines no plugin. Put @plugin on a function, or start a helper's name with `_`."
        )
    return list(dict.fromkeys(found))
