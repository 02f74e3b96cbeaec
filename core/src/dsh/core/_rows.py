"""Rows say what is mounted. Patches, applied in layers over an empty list, make the rows."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ._documents import Origin
from ._errors import nearest
from ._plugin import Plugin

_CHANGES = ("id", "name", "config", "disabled", "guard")
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_CODE = Origin(Path("<code>"))


class Row(NamedTuple):
    id: str
    name: str | Plugin  # an entry point's name, an absolute path, or the plugin itself
    config: Mapping[str, Any] = _NOTHING
    disabled: bool = False
    guard: bool = False
    isolated: Mapping[str, str] = _NOTHING  # service name to the group that has its own
    groups: tuple[str, ...] = ()
    origin: Origin = _CODE  # where the name was given
    config_origin: Origin = _CODE
    layers: tuple[str, ...] = ()  # the layer that inserted it, then those that changed it

    @property
    def path(self) -> Path | None:
        """The file or package that the row names, if it names one."""
        if isinstance(self.name, str) and Path(self.name).is_absolute():
            return Path(self.name)
        return None


class Rows:
    """The rows so far, in order."""

    def __init__(self) -> None:
        self.by_id: dict[str, Row] = {}

    def apply(
        self,
        patch: object,
        origin: Origin,
        layer: str,
        elsewhere: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """Apply a patch. An id for which `elsewhere` holds is another profile's, not a mistake."""
        for index, value in enumerate(origin.sequence(patch, "a patch")):
            place = origin.at(index)
            item = place.mapping(value, "a patch item", (*_CHANGES, "insert"))
            if "insert" in item:
                if len(item) > 1:
                    raise place.error("`insert` stands alone in its item. Start another with `- `.")
                self.insert(item["insert"], place.at("insert"), layer)
            elif targets := self._targets(row_id := place.string(item.get("id"), "`id`")):
                if row_id not in self.by_id and item.keys() - {"id", "disabled"}:
                    raise place.error(f"{row_id!r} is a group; only `disabled` applies to it.")
                for row in targets:
                    self.by_id[row.id] = _change(row, item, place, layer)
            elif not elsewhere(row_id):
                hint = nearest(row_id, self.by_id) or " To add a row, put it under `- insert:`."
                raise place.at("id").error(f"no row has the id {row_id!r}.{hint}")

    def insert(self, rows: object, origin: Origin, layer: str, group: Row | None = None) -> None:
        outer = group or Row("", "")
        for index, value in enumerate(origin.sequence(rows, "`insert`")):
            place = origin.at(index)
            item = place.mapping(value, "a row", (*_CHANGES, "rows", "isolate"))
            row_id = place.at("id").string(item.get("id"), "a row's `id`")
            if row_id in self.by_id:
                raise place.error(
                    f"the id {row_id!r} is taken by {self.by_id[row_id].origin}. "
                    "Choose another, or change that row with `- id:` outside `insert`."
                )
            if "rows" in item or "isolate" in item:
                self.insert(item.get("rows"), place.at("rows"), layer, _group(outer, item, place))
            else:
                row = outer._replace(id=row_id, config_origin=place)
                self.by_id[row_id] = _change(row, {"name": row_id, **item}, place, layer)

    def _targets(self, row_id: str) -> Iterable[Row]:
        if row_id in self.by_id:
            return [self.by_id[row_id]]
        return [row for row in self.by_id.values() if row_id in row.groups]


def _group(outer: Row, item: dict[str, Any], place: Origin) -> Row:
    place.mapping(item, "a group", ("id", "rows", "isolate", "disabled"))
    listed = place.at("isolate").sequence(item.get("isolate"), "`isolate`")
    isolated = {place.at("isolate").string(name, "a service"): item["id"] for name in listed}
    return outer._replace(
        isolated={**outer.isolated, **isolated},
        groups=(*outer.groups, item["id"]),
        disabled=outer.disabled or _switch(item, "disabled", place, False),
    )


def _change(row: Row, item: dict[str, Any], place: Origin, layer: str) -> Row:
    if "name" in item:
        name = place.at("name").string(item["name"], "`name`")
        if "\0" in name:
            raise place.at("name").error("`name` holds a NUL. Remove it.")
        if name.startswith((".", "~")) or "/" in name or name.endswith(".py"):
            name = os.path.abspath(place.file.parent / os.path.expanduser(name))
        row = row._replace(name=name, origin=place.at("name"))
    if "config" in item:
        config: Any = {} if item["config"] is None else item["config"]
        at = place.at("config")
        row = row._replace(config=at.mapping(config, "`config`"), config_origin=at)
    return row._replace(
        disabled=_switch(item, "disabled", place, row.disabled),
        guard=_switch(item, "guard", place, row.guard),
        layers=row.layers if layer in row.layers else (*row.layers, layer),
    )


def _switch(item: dict[str, Any], key: str, place: Origin, default: bool) -> bool:
    if not isinstance(value := item.get(key, default), bool):
        raise place.at(key).error(f"`{key}` must be true or false, not {value!r}.")
    return value
