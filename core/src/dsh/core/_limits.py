"""Bounds that every reader of outside data shares."""

from pathlib import Path
from typing import Any

from ._errors import ConfigError

MAX_BYTES = 1024**2
MAX_NESTING = 128


def read_small(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A file's bytes. A larger one is refused without being read to its end, if it has one."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ConfigError(f"{path} is over {limit >> 20} MiB. Shorten or split it.")
    return data


def check_nesting(value: object) -> None:
    """Raise ValueError if JSON data is too deep.

    A parser's own limit moves with the stack, so what it took once it may refuse the next time.
    """
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        if not (level := [it for it in level if type(it) in (dict, list)]):
            return
        level = [item for it in level for item in _items(it)]
    raise ValueError(f"it nests deeper than {MAX_NESTING} levels")


def _items(container: Any) -> Any:
    return container.values() if hasattr(container, "values") else container
