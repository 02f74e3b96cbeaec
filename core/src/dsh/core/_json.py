"""JSON files that people write."""

import json
from pathlib import Path
from typing import Any, cast

from ._errors import ConfigError
from ._limits import check_nesting, read_small


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file. It is empty if the file is, or if there is none."""
    try:
        if not path.is_file():  # reading a pipe would never end
            return {}
        text = read_small(path).decode("utf-8-sig")
        found = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
        check_nesting(found)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno}). JSON has "
            "straight double quotes, no comments, and no comma after the last item."
        ) from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"cannot read {path}: {error}.") from None
    if not isinstance(found, dict):
        raise ConfigError(f"{path} must hold a JSON object, in braces.")
    return cast(dict[str, Any], found)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key!r} is there twice. Merge the two, or rename one")
        found[key] = value
    return found
