"""Reads a tasks file. Each mistake is reported with its line."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import urlsplit

from dsh.core import ConfigError, check_nesting, nearest

from ._sources import is_url
from ._values import Task

MAX_LINE_BYTES = 16 * 1024**2
MAX_ID = 200
_MOST_PROBLEMS = 20
_KEYS = (*Task.__struct_fields__, "meta")
_EXAMPLE = 'Write one object a line, as in {"id": "a", "task": "Fix the test."}'


def read_tasks(file: BinaryIO, name: str, folder: Path) -> Iterator[Task]:
    """The tasks, then ConfigError if any line was bad. Paths are relative to `folder`."""
    first_seen: dict[str, int] = {}
    problems: list[str] = []
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        try:
            if (task := _parse(line, folder)) is None:
                continue
            if (first := first_seen.setdefault(task.id, number)) != number:
                raise ValueError(f"line {first} has the id {task.id!r} too. Give each its own.")
        except ValueError as error:
            problems.append(f"{name}, line {number}: {error}")
            if len(line) > MAX_LINE_BYTES or len(problems) == _MOST_PROBLEMS or b"\0" in line:
                problems.append("The lines after that were not read.")
                break
        else:
            yield task
    if problems:
        raise ConfigError("\n".join([*problems, "Nothing was run."]))
    if not first_seen:
        raise ConfigError(f"{name} holds no task. {_EXAMPLE}")


def _parse(line: bytes, folder: Path) -> Task | None:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"it is over {MAX_LINE_BYTES >> 20} MiB. Put the data in the workspace.")
    try:
        if not (source := line.decode("utf-8-sig").rstrip()):
            return None
        check_nesting(value := json.loads(source, object_pairs_hook=_without_repeats))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        if "\0" in error.doc:
            raise ValueError("it is not UTF-8. Save the file as UTF-8.") from None
        what = error.msg.removesuffix(" at")
        raise ValueError(f"it is not JSON: {what} at column {error.colno}. {_EXAMPLE}") from None
    except RecursionError:
        raise ValueError(f"it is nested too deeply. {_EXAMPLE}") from None
    if not isinstance(value, dict):
        raise ValueError(f"it is not an object. {_EXAMPLE}")
    return _task(cast(dict[str, Any], value), folder)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is there twice. Keep one.")
        found[key] = value
    return found


def _task(fields: dict[str, Any], folder: Path) -> Task:
    for key in fields:
        if key not in _KEYS:  # a mistyped `check` or `workspace` must not pass unnoticed
            known = f"The keys are {', '.join(_KEYS)}; `meta` is for data of your own."
            raise ValueError(f"unknown key {key!r}.{nearest(key, _KEYS)} {known}")
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    task_id, task, workspace, revision, check = (
        _text(fields, key) for key in Task.__struct_fields__
    )
    for key, value in (("id", task_id), ("task", task)):
        if not value:
            raise ValueError(f"`{key}` is missing or empty. {_EXAMPLE}")
    if len(task_id) > MAX_ID:
        raise ValueError(f"`id` has over {MAX_ID} characters. Shorten it.")
    return Task(task_id, task, *_source(workspace, revision.strip(), folder), check)


def _text(fields: dict[str, Any], key: str) -> str:
    if (value := fields.get(key)) is None:
        return ""
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be a text in quotes, not {json.dumps(value)[:60]}.")
    if value.encode(errors="ignore").decode() != value or (key != "task" and "\0" in value):
        raise ValueError(f"`{key}` holds a NUL or half of a surrogate pair. Remove it.")
    return value if value.strip() else ""


def _source(workspace: str, revision: str, folder: Path) -> tuple[str, str]:
    if is_url(workspace):
        workspace, _, fragment = workspace.strip().removeprefix("git+").partition("#")
        if fragment and revision:
            raise ValueError("both the URL's #part and `revision` name a revision. Keep one.")
        revision = revision or fragment
        if "://" in workspace and urlsplit(workspace).password:
            raise ValueError(
                "the URL holds a password, which the model could read. Use a git credential helper."
            )
    elif workspace:
        workspace = os.path.realpath(folder / os.path.expanduser(workspace))
        if not os.path.isdir(workspace):
            raise ValueError(
                f"the workspace {workspace} is not a folder. Give a git URL, or a path from "
                "the folder of the tasks file."
            )
    if revision and (not workspace or revision.startswith("-")):
        raise ValueError("`revision` must be a commit, tag or branch of the `workspace`.")
    return workspace, revision
