"""Places the graph in bands: each plugin lies below all that it needs in order to start."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from ._entries import Entry

WIDTH, HEIGHT = 740, 24  # of the drawing, and of a node
_LETTER, _PADDING, _GAP, _LINE, _BAND = 6.7, 32, 6, 32, 24


class Node(NamedTuple):
    entry: Entry
    x: float
    y: float
    width: float

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


class Edge(NamedTuple):
    provider: str
    user: str
    kind: str
    path: str


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: float


def lay_out(entries: Mapping[str, Entry]) -> Graph:
    shown = {name: it for name, it in entries.items() if it.state != "available"}
    bands: defaultdict[tuple[bool, bool, int], list[Entry]] = defaultdict(list)
    needed = {it.provider for entry in shown.values() for it in entry.needs}
    for name, depth in _depths(shown).items():
        entry = shown[name]
        # What stands alone comes after the rest, and what is not mounted comes last.
        bands[(not entry.mount, not depth and name not in needed, depth)].append(entry)
    placed: dict[str, Node] = {}

    def pull(entry: Entry) -> float:
        above = [placed[it.provider].middle for it in entry.needs if it.provider in placed]
        return fmean(above) if above else WIDTH / 2

    y = _GAP
    for _, band in sorted(bands.items()):
        for line in _lines(sorted(band, key=pull)):
            spare = WIDTH - sum(map(_width, line))
            gap = min(spare / (len(line) + 1), 5 * _GAP)
            x = (spare - gap * (len(line) - 1)) / 2
            for entry in line:
                placed[entry.id] = Node(entry, round(x), y, _width(entry))
                x += _width(entry) + gap
            y += _LINE
        y += _BAND
    edges = [
        Edge(it.provider, name, it.kind, _curve(placed[it.provider], node))
        for name, node in placed.items()
        for it in node.entry.needs
        if it.provider in placed
    ]
    return Graph(list(placed.values()), edges, WIDTH, y - _BAND)


def _depths(entries: Mapping[str, Entry]) -> dict[str, int]:
    depths: dict[str, int] = {}

    def depth(name: str) -> int:
        if name not in depths:
            depths[name] = 0  # which also ends a cycle
            needs = (it.provider or "" for it in entries[name].needs if it.kind != "live")
            depths[name] = max((depth(it) + 1 for it in needs if it in entries), default=0)
        return depths[name]

    return {name: depth(name) for name in entries}


def _width(entry: Entry) -> int:
    return min(round(len(entry.id) * _LETTER + _PADDING), WIDTH - 2 * _GAP)


def _lines(band: list[Entry]) -> list[list[Entry]]:
    """As few lines as fit, dealt like cards, so that each keeps the order from left to right."""
    count = 1
    while True:
        lines = [band[at::count] for at in range(count)]
        if all(sum(_width(it) + _GAP for it in line) + _GAP <= WIDTH for line in lines):
            return lines
        count += 1


def _curve(provider: Node, user: Node) -> str:
    above = provider.y < user.y  # a live need may point at a plugin further down
    start, end = (provider.y + HEIGHT, user.y) if above else (provider.y, user.y + HEIGHT)
    bend = (end - start) / 2
    return (
        f"M{provider.middle:g} {start:g}C{provider.middle:g} {start + bend:g} "
        f"{user.middle:g} {end - bend:g} {user.middle:g} {end:g}"
    )
