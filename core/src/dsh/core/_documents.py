"""YAML files that people write: read as plain data, within limits, with lines for errors."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ._errors import ConfigError, nearest
from ._limits import MAX_BYTES, read_small

MAX_DEPTH = 64
MAX_VALUES = 200_000
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space here or on the line above with a plain one",
    "```": "remove the Markdown fence",
}


class Origin(NamedTuple):
    """A place in a document. Its line is worked out only when someone asks."""

    file: Path
    text: bytes = b""
    keys: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.text else str(self.file)

    def at(self, *keys: str | int) -> Self:
        return self._replace(keys=(*self.keys, *keys))

    @property
    def line(self) -> int:
        node: Any = _yaml().compose(self.text)
        line = node.start_mark.line if node else 0
        for key in self.keys:
            if node.id == "sequence" and isinstance(key, int) and key < len(node.value):
                node = marked = node.value[key]
            elif node.id == "mapping" and (hits := [p for p in node.value if p[0].value == key]):
                marked, node = hits[0]
            else:
                break
            line = marked.start_mark.line
        return line + 1

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self}: {message}")

    def mapping(self, value: object, what: str, keys: Iterable[str] = ()) -> dict[str, Any]:
        """`value` as a mapping that has none but `keys`, if those are given."""
        if not isinstance(value, dict):
            raise self.error(f"{what} must be a mapping of `key: value` lines.")
        found, allowed = cast(dict[Any, Any], value), list(keys)
        for key in found if allowed else ():
            if key not in allowed:
                hint = nearest(str(key), allowed) or f" Known keys: {', '.join(allowed)}."
                raise self.at(key).error(f"unknown key {key!r} in {what}.{hint}")
        return found

    def sequence(self, value: object, what: str) -> list[Any]:
        if value is not None and not isinstance(value, list):
            raise self.error(f"{what} must be a list: start each item with `- `.")
        return cast(list[Any], value or [])

    def string(self, value: object, what: str) -> str:
        if not isinstance(value, str) or not value.strip():
            raise self.error(f"{what} must be a text that is not empty.")
        return value


def read_yaml(path: Path) -> tuple[Any, Origin]:
    try:
        text = read_small(path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    return parse_yaml(text, path)


def parse_yaml(text: bytes, path: Path) -> tuple[Any, Origin]:
    """Messages never quote the text, which may hold secrets."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it.")
    try:
        _check_size(text, path)
        return _yaml().load(text), Origin(path, text)
    except MarkedYAMLError as error:
        details: Any = error
        mark = details.problem_mark or details.context_mark
        problem = re.split(" with value| for the tag", str(details.problem))[0]
        near = b"".join(text.splitlines()[max(mark.line - 1, 0) : mark.line + 1])
        problem += next(
            (f" ({hint})" for sign, hint in _HINTS.items() if sign.encode() in near), ""
        )
        raise ConfigError(f"{path}:{mark.line + 1}: not valid YAML: {problem}.") from None
    except YAMLError:
        raise ConfigError(
            f"{path} is not UTF-8 text, or holds control characters. Save it as plain UTF-8."
        ) from None
    except (ValueError, TypeError, LookupError, AssertionError, AttributeError, OverflowError):
        raise ConfigError(
            f"{path}: not valid YAML: a date, number or key is malformed. Put it in quotes."
        ) from None


def _yaml() -> Any:
    return YAML(typ="safe")


def _check_size(text: bytes, path: Path) -> None:
    """Refuse deep nesting, and aliases that multiply, before anything is built."""
    total = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for item in _yaml().parse(text):
        anchor: str | None = getattr(item, "anchor", None)
        if isinstance(item, events.AliasEvent):
            total += MAX_VALUES if anchor in dict(opened) else sizes.get(anchor, 1)
        elif isinstance(item, events.CollectionStartEvent):
            opened.append((anchor, total))
        elif isinstance(item, events.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            raise ConfigError(
                f"{path} nests deeper than {MAX_DEPTH} levels or expands to more than "
                f"{MAX_VALUES:,} values. Simplify it."
            )
