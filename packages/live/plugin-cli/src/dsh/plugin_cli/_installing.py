"""`add` and `remove`. Each package gets a folder of `$DSH_HOME/site`, put in place by a rename."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from dsh.core import ConfigError, DshError, Home, Host, nearest, profile_names
from dsh.patch_edit import PatchFile

from ._environment import (
    Distribution,
    distributions_in,
    host_distributions,
    install_into,
    local_path,
    origin,
    own_sources,
    requirements,
)

_IMPORT_SECONDS = 60
_TRY_IMPORTS = """
import site, sys, importlib_metadata
for folder in sys.argv[1:]:
    site.addsitedir(folder)
for distribution in importlib_metadata.distributions(path=sys.argv[1:2]):
    for point in distribution.entry_points:
        if point.group.startswith("dsh."):
            point.load()
"""
_UNCHANGED = "Nothing was changed."


class Added(NamedTuple):
    name: str
    version: str
    plugins: list[str]
    bundles: list[str]


def added_packages(home: Home) -> dict[str, Distribution]:
    folders = home.site.glob("[!.]*")
    return {
        it.name: found[it.name] for it in folders if it.name in (found := distributions_in([it]))
    }


def _advertised(distribution: Distribution, group: str) -> list[str]:
    return [point.name for point in distribution.entry_points if point.group == group]


def _name_in(spec: str) -> str:
    """The name that a requirement starts with."""
    return canonicalize_name(re.split(r"[\s\[<>=!~;@]", spec, maxsplit=1)[0])


def _link_editables(staging: Path) -> None:
    """Put links to an editable's modules in place of its folder on the import path.

    A tool may write that folder, and a new file there would answer any library's optional import.
    """
    for file in staging.glob("*.pth"):
        lines = file.read_text().splitlines()
        folders = [line for line in lines if os.path.isabs(line) and os.path.isdir(line)]
        for module in (it for folder in folders for it in Path(folder).iterdir()):
            name = module.name if module.is_dir() else module.name.removesuffix(".py")
            if name.isidentifier() and not (link := staging / module.name).exists():
                link.symlink_to(module)
        if folders:
            file.unlink()  # not rewritten in place: uv may have hard-linked it to its cache
            file.write_text("".join(f"{line}\n" for line in lines if line not in folders))


class _Installer:
    def __init__(self, home: Home, staging: Path) -> None:
        self.home = home
        self.staging = staging
        self.host = host_distributions(home)
        self.added = added_packages(home)
        self.own = own_sources(self.host)

    def stage(self, spec: str, editable: bool) -> Distribution:
        is_path = os.path.exists(spec)  # uv would look a bare word up, even if it is a folder
        name = "" if is_path else _name_in(spec)
        if name in self.host:
            raise ConfigError(f"{name} is installed beside dsh already. See `dsh plugin list`.")
        source = os.path.abspath(spec) if is_path else self.own.get(name, spec)
        arguments = ["--editable", source] if editable else ["--", source]
        # The first pass learns the name, which a folder or a URL does not tell.
        install_into(self.staging, ["--no-deps", "--no-sources", *arguments], [], self.ours)
        (name, primary), *_ = distributions_in([self.staging]).items()
        if name in self.host:
            raise ConfigError(f"{name} is installed beside dsh already. {_UNCHANGED}")
        if (
            not any(it.group.startswith("dsh.") for it in primary.entry_points)
            and name not in self.own
        ):
            raise ConfigError(
                f"{name} has no `dsh.plugins` entry point, so it is no plugin. {_UNCHANGED}"
            )
        self.added.pop(name, None)
        self._install(name, arguments)
        while missing := self._check_requirements():
            self._install(_name_in(missing), ["--", missing])
        _link_editables(self.staging)
        self._check_imports()
        return distributions_in([self.staging])[name]

    @property
    def ours(self) -> set[str]:
        return {"dsh", *self.own, *(name for name in self.host if name.startswith("dsh-"))}

    def _install(self, name: str, arguments: list[str]) -> None:
        # Libraries that other added packages brought share one process with these.
        shared = distributions_in(self.home.site / it for it in self.added).items()
        pins = [f"{it}=={found.version}" for it, found in shared if it not in (name, *self.added)]
        excluded = {*self.host, *self.added, *self.ours} - {name}
        options = ["--no-sources"] if name in self.own else []
        install_into(self.staging, [*options, *arguments], excluded, self.ours, pins)

    def _check_requirements(self) -> str | None:
        """uv did not see the host. Returns where to get a part of dsh that is still needed."""
        staged = distributions_in([self.staging])
        present = staged | self.added | self.host
        for distribution in staged.values():
            for it in requirements(distribution):
                found = present.get(name := canonicalize_name(it.name))
                if found is None and name in self.own:
                    return self.own[name]
                if found and not it.specifier.contains(found.version, prereleases=True):
                    raise DshError(
                        f"{distribution.name} needs {it}, but dsh runs with {found.version}. "
                        f"Use another version of either. {_UNCHANGED}"
                    )
        return None

    def _check_imports(self) -> None:
        folders = [self.staging, *(self.home.site / name for name in self.added)]
        command = [sys.executable, "-P", "-c", _TRY_IMPORTS, *folders]
        try:
            done = subprocess.run(
                command, capture_output=True, timeout=_IMPORT_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise DshError(f"its import takes over {_IMPORT_SECONDS} s. {_UNCHANGED}") from None
        if done.returncode:
            ending = "\n".join(done.stderr.decode(errors="replace").splitlines()[-4:])
            raise DshError(f"it cannot be imported. {_UNCHANGED}\n{ending}")


def add(home: Home, spec: str, editable: bool) -> Added:
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=home.folder("site")) as scratch:
        staging = Path(scratch, "new")
        primary = _Installer(home, staging).stage(spec, editable)
        plugins, bundles = (_advertised(primary, it) for it in ("dsh.plugins", "dsh.bundles"))
        added = Added(canonicalize_name(primary.name), primary.version, plugins, bundles)
        if old := added_packages(home).get(added.name):
            # A row that names a plugin which is gone would keep dsh from starting.
            _drop_rows(
                home,
                {*_advertised(old, "dsh.plugins")} - {*plugins},
                {*_advertised(old, "dsh.bundles")} - {*bundles},
            )
        if (folder := home.site / added.name).exists():
            folder.rename(Path(scratch, "old"))
        staging.rename(folder)
    return added


def remove(home: Home, spec: str) -> str:
    added = added_packages(home)
    name = next((name for name, it in added.items() if _is_meant(spec, name, it)), None)
    if name is None:
        hint = nearest(spec, added) or f" Added: {', '.join(added) or 'none'}."
        raise ConfigError(f"`dsh plugin add` has not installed {spec!r}.{hint}")
    for other, distribution in added.items():
        if any(canonicalize_name(it.name) == name for it in requirements(distribution)):
            raise ConfigError(f"{other} needs {name}. Remove that first.")
    plugins, bundles = (_advertised(added[name], it) for it in ("dsh.plugins", "dsh.bundles"))
    _drop_rows(home, plugins, bundles)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=home.site) as scratch:
        (home.site / name).rename(Path(scratch, "old"))
    return name


def _is_meant(spec: str, name: str, distribution: Distribution) -> bool:
    url: str = origin(distribution).get("url", "")
    if _name_in(spec) == name or spec in _advertised(distribution, "dsh.plugins"):
        return True
    return bool(url) and (
        spec.removeprefix("git+") == url or local_path(url) == Path(spec).resolve()
    )


def _drop_rows(home: Home, plugins: Collection[str], bundles: Collection[str]) -> None:
    """Take those plugins out of the home's patch. Rows in other files are the user's to remove."""
    if not (plugins or bundles):
        return
    installed, patch, changed = Host("base", home=home).installed, PatchFile(home.patch), False
    for profile in profile_names(home, installed):
        for row in Host(profile, home=home, installed=installed).composition.rows:
            if row.layers[0] in bundles:
                raise ConfigError(
                    f"the profile {profile} uses its bundle {row.layers[0]}. Take that out first."
                )
            if row.name in plugins:
                if row.origin.file != home.patch:
                    raise row.origin.error(f"this row uses {row.name}. Take it out first.")
                patch.remove(row.id)
                changed = True
    if changed:
        patch.save()
