"""Errors that are written for people, and the means to say where one came from."""

import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_BLAME = "__dsh_blame__"


class DshError(Exception):
    """A fault with a message that gives its cause and remedy. Shown without a traceback."""


class ConfigError(DshError):
    """A mistake in a profile, patch, row or command line."""


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest of `known`, to append to a message; or nothing."""
    import difflib

    spellings = {it.casefold(): it for it in sorted(known)}
    matches = difflib.get_close_matches(word.casefold(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[matches[0]]!r}?" if matches else ""


def describe(error: BaseException) -> str:
    """The error in one line."""
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]
    if isinstance(error, DshError):
        return str(error)
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def locate(error: BaseException) -> str | None:
    """`file:line` of the deepest frame that is likely to be the plugin's own code."""
    if isinstance(error, BaseExceptionGroup):
        return locate(error.exceptions[0])  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    paths = sysconfig.get_paths()
    kernel = str(Path(__file__).parent)

    def closeness(file: str, module: str) -> int:
        if file.startswith((kernel, "<")):
            return 0
        if module.startswith("dsh."):
            return 2
        if file.startswith(paths["purelib"]):
            return 1
        return 0 if file.startswith(paths["stdlib"]) else 3

    best, place = 1, None
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if (score := closeness(file, frame.f_globals.get("__name__", ""))) >= best:
            best, place = score, f"{file}:{line}"
    return place


def accuse(error: BaseException, row: str | None) -> None:
    """Record whose code raised `error`. The innermost accusation stands."""
    error.__dict__.setdefault(_BLAME, row)


def blame(error: BaseException) -> str | None:
    """The row whose code raised `error`, where that is known."""
    return error.__dict__.get(_BLAME)


def explain(error: BaseException) -> str:
    """The error in one line; for a bug, with the plugin and the line that raised it."""
    if isinstance(error, DshError):
        return str(error)
    row, place = blame(error), locate(error)
    source = ", ".join(part for part in (row and f"plugin {row}", place) if part)
    return f"{describe(error)} ({source})" if source else describe(error)
