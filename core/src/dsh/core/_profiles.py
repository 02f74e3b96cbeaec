"""Stacks the layers of a profile: bundles, its patch, the home's plugins and patch, --patch."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from importlib_metadata import EntryPoint

from ._discovery import Group, Installed, is_own
from ._documents import Origin, read_yaml
from ._errors import ConfigError, describe, nearest
from ._home import Home
from ._rows import Row, Rows
from ._trust import Unapproved

BASE = "dsh-base"


def profile_names(home: Home, installed: Installed) -> list[str]:
    return sorted({*installed["dsh.profiles"], *(it.stem for it in home.profiles.glob("*.yml"))})


class Composition:
    """The rows of a profile, and the files that they were read from."""

    def __init__(
        self,
        home: Home,
        installed: Installed,
        profile: str,
        patches: Sequence[Path],
        check: Callable[[Path, bytes], None],
        load: Callable[[EntryPoint], Any],
        safe: bool,
    ) -> None:
        """`check` may refuse a file that is not dsh's own. `safe` leaves out all such plugins."""
        self.files: dict[Path, bytes] = {}
        self.warnings: list[str] = []
        self._home = home
        self._installed = installed
        self._check = check
        self._load = load
        self._safe = safe
        self._rows = Rows()

        documents = self._profile_documents(profile)
        self.preload = [
            origin.at("preload").string(name, "a module")
            for document, origin in documents
            for name in origin.at("preload").sequence(document.get("preload"), "`preload`")
        ]
        self._add_bundles(*next((it for it in documents[::-1] if "bundles" in it[0]), documents[0]))
        bundled = dict(self._rows.by_id)
        for document, origin in documents:
            self._apply(document.get("patch"), origin.at("patch"), f"profile {profile}")
        self._add_home_plugins()
        if home.patch.exists():
            self._apply(*self._read(home.patch), str(home.patch), cache(self._in_any_bundle))
        for path in patches:
            self._apply(*self._read(Path(os.path.abspath(path))), f"--patch {path}")
        self.rows = list(self._rows.by_id.values())
        if safe:
            self.rows = [self._made_safe(row, bundled.get(row.id)) for row in self.rows]

    def _apply(
        self,
        patch: object,
        origin: Origin,
        layer: str,
        elsewhere: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._rows.apply(patch, origin, layer, lambda row_id: self._safe or elsewhere(row_id))

    def _read(self, path: Path, own: bool = False) -> tuple[Any, Origin]:
        document, origin = read_yaml(path)
        if not own:
            self._check(path, origin.text)
        self.files[path] = origin.text
        return document, origin

    def _made_safe(self, row: Row, bundled: Row | None) -> Row:
        point = self._installed["dsh.plugins"].get(str(row.name))
        return row if point and is_own(point) else bundled or row._replace(disabled=True)

    def _add_bundles(self, profile: dict[str, Any], origin: Origin) -> None:
        origin, known = origin.at("bundles"), self._installed["dsh.bundles"]
        listed = origin.sequence(profile.get("bundles"), "`bundles`")
        for name in dict.fromkeys([BASE, *(origin.string(it, "a bundle") for it in listed)]):
            own = name in known and is_own(known[name])
            if self._safe and not own:
                continue
            if name not in known:
                hint = nearest(name, known) or " Install the package that has it."
                raise origin.error(f"there is no bundle {name!r}.{hint}")
            self._apply(*self._read(self._shipped("dsh.bundles", name), own), name)

    def _profile_documents(self, name: str) -> list[tuple[dict[str, Any], Origin]]:
        """The shipped profile of that name, then the user's, which may build on it."""
        read: list[tuple[Any, Origin]] = []
        if point := self._installed["dsh.profiles"].get(name):
            read.append(self._read(self._shipped("dsh.profiles", name), is_own(point)))
        if (path := self._home.profiles / f"{name}.yml").is_file():
            read.append(self._read(path))
        if not read:
            known = profile_names(self._home, self._installed)
            raise ConfigError(
                f"there is no profile {name!r}.{nearest(name, known)} "
                f"Profiles: {', '.join(known)}. Your own go in {path}."
            )
        keys = ("description", "bundles", "patch", "preload")
        return [(origin.mapping(it or {}, "a profile", keys), origin) for it, origin in read]

    def _shipped(self, group: Group, name: str) -> Path:
        point = self._installed[group][name]
        try:
            return Path(self._load(point))
        except Unapproved:
            raise
        except Exception as error:
            raise ConfigError(
                f"cannot load {point.value}: {describe(error)}. Reinstall the package of {name}."
            ) from None

    def _add_home_plugins(self) -> None:
        folder, rows = self._home.plugins, self._rows.by_id
        for path in self._home.plugin_sources():
            if path.stem in rows:
                self.warnings.append(f"{path} is skipped: a row has that id. Rename the file.")
            else:
                origin = Origin(path)
                row = Row(path.stem, str(path), origin=origin, config_origin=origin)
                rows[row.id] = row._replace(layers=(str(folder),))

    def _in_any_bundle(self, row_id: str) -> bool:
        """The home's patch serves every profile, so it may name rows that this one lacks."""
        for name in self._installed["dsh.bundles"]:
            with suppress(ConfigError):
                rows = Rows()
                rows.apply(*read_yaml(self._shipped("dsh.bundles", name)), name, lambda _: True)
                if row_id in rows.by_id:
                    return True
        return False
