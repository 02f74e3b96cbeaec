"""A variant is a stack of patches, with the local files that they name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from dsh.core import read_yaml, source_files

from ._values import Variant, digest


def variant_of(name: str, patches: Sequence[Path]) -> Variant:
    paths = tuple(str(it.resolve()) for it in patches)
    contents = " ".join(digest(file.read_bytes()) for file in variant_files(paths))
    return Variant(name, paths, digest(contents.encode()))


def variant_files(patches: Sequence[str]) -> list[Path]:
    """The patches, the files and packages that they name by a relative path, and their helpers."""
    files: list[Path] = []
    for patch in map(Path, patches):
        files.append(patch)
        for key, value in _texts(read_yaml(patch)[0]):
            plugin = key == "name" and ("/" in value or value.endswith(".py"))
            if (plugin or value.startswith(("./", "../"))) and not value.startswith(("/", "~")):
                named = (patch.parent / value).resolve()
                if plugin:
                    files += sorted([*source_files(named), *named.parent.glob("_*.py")])
                elif named.is_file():
                    files.append(named)
    return list(dict.fromkeys(files))


def _texts(value: object, key: object = None) -> Iterator[tuple[object, str]]:
    if isinstance(value, dict):
        for inner, item in cast(dict[Any, Any], value).items():
            yield from _texts(item, inner)
    elif isinstance(value, list):
        for item in cast(list[Any], value):
            yield from _texts(item)
    elif isinstance(value, str):
        yield key, value
