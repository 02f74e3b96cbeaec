"""Edits a patch file as a person would: the rest of it, comments too, stays as it was."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from dsh.core import read_yaml, write_whole


class PatchFile:
    """Change it, then `save`. `restore` takes a saved change back."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._before: bytes | None = None
        if self._path.exists():
            document, origin = read_yaml(self._path)
            origin.sequence(document, "a patch")
            self._before = origin.text
        self._yaml: Any = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 4096
        self._yaml.indent(mapping=2, sequence=2, offset=0)
        loaded = self._yaml.load(self._before or b"")
        self._items: list[Any] = [] if loaded is None else loaded
        # A file of comments alone loads as nothing.
        self._preface = (self._before or b"") if loaded is None else b""

    def set(self, row_id: str, **fields: Any) -> Self:
        """Set `name`, `config` or `disabled` of a row."""
        mentions = [item for item, _ in self._mentions(row_id)]
        if mentions:
            mentions[-1].update(fields)
        else:
            self._items.append({"id": row_id, **fields})
        return self

    def insert(self, row_id: str, name: str) -> Self:
        self._items.append(
            {"insert": [{"id": row_id} | ({"name": name} if name != row_id else {})]}
        )
        return self

    def remove(self, row_id: str) -> Self:
        """Take out all that this file says of a row."""
        for item, holder in list(self._mentions(row_id)):
            holder.remove(item)
        for item in [item for item in self._items if item.get("insert") == []]:
            self._items.remove(item)
        return self

    def save(self) -> None:
        text = io.BytesIO()
        self._yaml.dump(self._items, text)
        data = b"\n".join(filter(None, [self._preface.rstrip(), text.getvalue()]))
        if b"\r\n" in (self._before or b""):
            data = data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self._write(data)

    def restore(self) -> None:
        if self._before is None:
            self._path.unlink(missing_ok=True)
        else:
            self._write(self._before)

    def _mentions(self, row_id: str, items: Any = None) -> Iterator[tuple[Any, Any]]:
        holder = self._items if items is None else items
        for item in holder:
            if item.get("id") == row_id:
                yield item, holder
            yield from self._mentions(row_id, item.get("insert") or item.get("rows") or ())

    def _write(self, data: bytes) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._path, data)
