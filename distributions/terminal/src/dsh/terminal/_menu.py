"""Completions, under the input."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh.agent import Agent
from dsh.commands import Commands

from ._files import matching
from ._lines import ACCENT, Line, row, span

_ROWS = 8
_COMMAND = re.compile(r"/([\w:.-]*)(?: +(\S*))?")
MENTION = re.compile(r"(?<!\S)@(\S*)\Z")


class Suggestion(NamedTuple):
    text: str  # replaces the input from `Menu.start` to the cursor
    label: str
    note: str = ""


class Menu:
    """`index` is -1 while nothing is chosen. Enter takes the choice; with `sends`, sends it too."""

    def __init__(
        self, items: Sequence[Suggestion] = (), start: int = 0, index: int = 0, sends: bool = False
    ) -> None:
        self.items = items
        self.start = start
        self.index = index
        self.sends = sends

    def __bool__(self) -> bool:
        return bool(self.items)

    def move(self, by: int) -> None:
        self.index = (max(self.index, 0 if by < 0 else -1) + by) % len(self.items)

    def lines(self, width: int) -> Iterator[Line]:
        first = max(min(self.index - _ROWS // 2, len(self.items) - _ROWS), 0)
        shown = self.items[first : first + _ROWS]
        column = min(max(span(row(it.label)) for it in shown), width // 2)
        for at, it in enumerate(shown, first):
            chosen = f"bold {ACCENT}" if at == self.index else ""
            gap = " " * max(column - span(row(it.label)), 0) + "  "
            note = (gap + it.note, "dim") if it.note else ""
            yield row(("› " if chosen else "  ", chosen), (it.label, chosen), note, width=width)
        if (more := len(self.items) - first - _ROWS) > 0:
            yield row((f"  … {more} more", "dim"))


def command_menu(agent: Agent, typed: str) -> Menu:
    if not (match := _COMMAND.fullmatch(typed)) or not (registry := agent.ctx.get(Commands)):
        return Menu()
    name, argument = match.groups()
    known = registry.available(agent)
    if argument is None:
        names = sorted(
            (it for it in known if name in it), key=lambda it: (it.find(name), it != name, it)
        )
        items = [Suggestion(f"/{it} ", f"/{it}", known[it].description) for it in names]
        return Menu(items, sends=True)
    complete = known[name].complete if name in known else None
    values = [it for it in complete(agent) if argument in it] if complete else []
    # Nothing is chosen at first: the values are only those that are known, and others may work.
    return Menu([Suggestion(it, it) for it in values], match.start(2), index=-1, sends=True)


def usage_of(agent: Agent, typed: str) -> str:
    """What may follow, once a command's name and a space have been typed."""
    match, registry = _COMMAND.fullmatch(typed), agent.ctx.get(Commands)
    command = match and match[2] == "" and registry and registry.available(agent).get(match[1])
    return command.usage if command else ""


def file_menu(paths: list[str], mention: re.Match[str]) -> Menu:
    def spelled(path: str) -> str:
        return f'@"{path}" ' if " " in path else f"@{path}" if path.endswith("/") else f"@{path} "

    found = matching(paths, mention[1], 50)
    return Menu([Suggestion(spelled(it), it) for it in found], mention.start())


def history_menu(entries: Sequence[str], typed: str) -> Menu:
    found = [it for it in entries if typed.lower() in it.lower()]
    return Menu([Suggestion(it, it[:300]) for it in found[:200]])
