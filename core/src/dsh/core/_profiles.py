"""Stacks the layers of a profile: bundles, its patch, the home's plugins and patch, --patch."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ._discovery import Group, Installed
from ._documents import Origin, read_yaml
from ._errors import ConfigError, describe, nearest
from ._home import Home
from ._rows import Row, Rows

BASE = "dsh-base"


def profile_names(home: Home, installed: Installed) -> list[str]:
    return sorted({*installed["dsh.profiles"], *(it.stem for it in home.profiles.glob("*.yml"))})


class Composition:
    """The rows of a profile, and the files that they were read from."""

    def __init__(
        self, home: Home, installed: Installed, profile: str, patches: Sequence[Path] = ()
    ) -> None:
        self.files: list[Path] = []
        self.warnings: list[str] = []
        self._home = home
        self._installed = installed
        self._rows = Rows()

        documents = self._profile_documents(profile)
        listing, place = next(
            ((d, o) for d, o in reversed(documents) if "bundles" in d), documents[0]
        )
        names = place.at("bundles").sequence(listing.get("bundles"), "`bundles`")
        for name in dict.fromkeys(
            [BASE, *(place.at("bundles").string(n, "a bundle") for n in names)]
        ):
            self._rows.apply(*self._bundle(name, place.at("bundles")), name)
        for document, origin in documents:
            self._rows.apply(document.get("patch"), origin.at("patch"), f"profile {profile}")
        self._add_home_plugins()
        if home.patch.exists():
            self._rows.apply(*self._read(home.patch), str(home.patch), cache(self._in_any_bundle))
        for path in patches:
            self._rows.apply(*self._read(path.resolve()), f"--patch {path}")

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.by_id.values())

    def _read(self, path: Path) -> tuple[Any, Origin]:
        self.files.append(path)
        return read_yaml(path)

    def _profile_documents(self, name: str) -> list[tuple[dict[str, Any], Origin]]:
        """The shipped profile of that name, then the user's, which may build on it."""
        paths = (
            [self._shipped("dsh.profiles", name)] if name in self._installed["dsh.profiles"] else []
        )
        if (own := self._home.profiles / f"{name}.yml").is_file():
            paths.append(own)
        if not paths:
            known = profile_names(self._home, self._installed)
            raise ConfigError(
                f"there is no profile {name!r}.{nearest(name, known)} "
                f"Profiles: {', '.join(known)}. Your own go in {own}."
            )
        keys = ("description", "bundles", "patch")
        return [(o.mapping(d or {}, "a profile", keys), o) for d, o in map(self._read, paths)]

    def _bundle(self, name: str, origin: Origin) -> tuple[Any, Origin]:
        if name not in (known := self._installed["dsh.bundles"]):
            hint = nearest(name, known) or " Install the package that has it."
            raise origin.error(f"there is no bundle {name!r}.{hint}")
        return self._read(self._shipped("dsh.bundles", name))

    def _shipped(self, group: Group, name: str) -> Path:
        point = self._installed[group][name]
        try:
            return Path(point.load())
        except Exception as error:
            raise ConfigError(
                f"cannot load {point.value}: {describe(error)}. Reinstall the package of {name}."
            ) from None

    def _add_home_plugins(self) -> None:
        folder, rows = self._home.plugins, self._rows.by_id
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            is_source = (path.suffix == ".py" and path.is_file()) or (path / "__init__.py").exists()
            if not is_source or path.name.startswith((".", "_", "#")):
                continue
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
