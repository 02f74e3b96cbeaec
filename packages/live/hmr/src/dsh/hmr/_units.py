"""Which source files can change under a running dsh, and what reloads with each.

A unit is a single-file plugin or a whole package.
"""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path

from dsh.core import Host, Row, editable_root, local_name, source_files, unit_name

Edits = dict[Path, bytes | None]  # None for a file that is gone
_FIXED = {"dsh.core", "dsh.launcher", "dsh.hmr"}


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


class Units:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._pinned = host.sources.pinned
        self._by_root: dict[Path, str] = {}
        self._seen: set[str] = set()
        self.roots: dict[str, Path] = {}

    def discover(self) -> None:
        """Take note of units that have been imported since the last call."""
        points = self._host.installed["dsh.plugins"].values()
        own = (name for name in sys.modules if name.startswith("dsh."))
        names = {*map(unit_name, own), *(unit_name(point.module) for point in points)}
        found = {name: editable_root(name) for name in names - self._seen if name in sys.modules}
        self._seen.update(found)
        taken = self._host.sources.roots
        for unit, root in (found | taken).items():
            if root and self.roots.get(unit) is not root:
                self.roots[unit], self._by_root[root] = root, unit
                for file in () if unit in taken else source_files(root):
                    self._pinned[file] = read(file) or b""

    def of_row(self, row: Row) -> str | None:
        if path := row.path:
            return local_name(path)
        point = self._host.installed["dsh.plugins"].get(str(row.name))
        return unit_name(point.module) if point else None

    def of_file(self, path: Path) -> str | None:
        return next(
            (self._by_root[it] for it in (path, *path.parents) if it in self._by_root), None
        )

    def edits(self, units: Iterable[str]) -> dict[str, Edits]:
        """How those units' files differ from the code that runs."""
        found: dict[str, Edits] = {}
        for unit in units:
            files = {*source_files(self.roots[unit]), *self._pinned_files(unit)}
            if edits := {it: now for it in files if (now := read(it)) != self._pinned.get(it)}:
                found[unit] = edits
        return found

    def accept(self, edits: Edits) -> None:
        """Stop reporting edits that will not be applied."""
        for path, content in edits.items():
            self._pinned.pop(path, None)
            if content is not None:
                self._pinned[path] = content

    def needs_restart(self, unit: str) -> bool:
        """True of the kernel and our contracts: their old and new classes would not mix."""
        if not unit.startswith("dsh."):
            return False
        return unit in _FIXED or any(it.startswith("dsh.") for it in self._importers(unit))

    def with_importers(self, units: Iterable[str]) -> set[str]:
        queue = list(found := set(units))
        for unit in queue:
            new = set(self._importers(unit)) - found
            found |= new
            queue += new
        return found

    def _pinned_files(self, unit: str) -> list[Path]:
        if (root := self.roots[unit]).suffix == ".py":
            return [root] if root in self._pinned else []
        prefix = f"{root}/"
        return [file for file in self._pinned if str(file).startswith(prefix)]

    def _importers(self, unit: str) -> Iterator[str]:
        word = unit.rpartition(".")[2].encode()
        # Parsing is slow, and a short name is in every file. So rule out what cannot import it:
        # files of other folders, if it is named by path; and dsh's own, if it is not one of them.
        own, root = unit.startswith("dsh."), self.roots[unit]
        folder = str(root.parent) if unit == local_name(root) else ""
        for file, content in self._pinned.items():
            near = word in content and str(file).startswith(folder)
            other = self.of_file(file) if near else None
            if not other or other == unit or (other.startswith("dsh.") and not own):
                continue
            if unit in _imported_units(content, _package(other, self.roots, file)):
                yield other


def _package(unit: str, roots: Mapping[str, Path], file: Path) -> str:
    if file == roots[unit]:
        return unit.rpartition(".")[0]
    return ".".join([unit, *file.parent.relative_to(roots[unit]).parts])


def _imported_units(content: bytes, package: str) -> set[str]:
    """Read from the source, so that imports inside functions count too."""
    names: list[str] = []
    try:
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += (f"{module}.{alias.name}" for alias in node.names)
    except (SyntaxError, ValueError, ImportError):
        pass  # it is broken already, and says so when it is loaded
    return set(map(unit_name, names))
