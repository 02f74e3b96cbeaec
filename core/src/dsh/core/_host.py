"""Brings a profile to life: from files to rows, from rows to loaded plugins, into a tree."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import attrs
from importlib_metadata import EntryPoint

from ._discovery import Installed, is_own
from ._errors import ConfigError, DshError, nearest
from ._gate import Gate
from ._home import Home
from ._mount import Failure, Spec
from ._plugin import Plugin
from ._profiles import Composition
from ._rows import Row
from ._services import service
from ._settings import Settings, flags_of
from ._sources import Sources, editable_root, plugins_in, unit_name
from ._tree import Tree
from ._trust import Trust, Unapproved
from ._watchdog import TimeLimit, watchdog


@service("app")
class App(Protocol):
    """What a profile is for. The launcher runs it, and exits with its result."""

    async def run(self) -> int: ...


def _idle() -> None:
    """Holds the place of a plugin that would act."""


@service("host")
class Host:
    def __init__(
        self,
        profile: str,
        patches: Sequence[Path] = (),
        *,
        home: Home | None = None,
        installed: Installed | None = None,
        safe: bool = False,
        extra_rows: Sequence[Row] = (),
        inert: bool = False,
    ) -> None:
        """`extra_rows` are laid over the profile, each replacing the row of its id.

        In an `inert` host, the rows of apps and of plugins that act are there, but do nothing.
        """
        self.profile = profile
        self.patches = patches
        self.safe = safe
        self.inert = inert
        self.extra_rows = extra_rows
        self.home = home or Home()
        self.installed = installed or Installed(self.home, safe)
        self.flags: dict[str, Any] = {}  # given on the command line, by the flag's first name
        self.trust = Trust(self.home)
        self.sources = Sources(self.trust.check)
        self.gate = Gate()
        self.tree = Tree()
        self.tree.ctx.defer(self.sources.close, "imports")
        for value in (self, self.home, self.gate, self.trust):
            self.tree.provide(value)

    @cached_property
    def composition(self) -> Composition:
        """The one that is mounted."""
        return self.compose()

    def compose(self) -> Composition:
        """Read the profile's files as they are now."""
        home, installed, check = self.home, self.installed, self.trust.check
        return Composition(home, installed, self.profile, self.patches, check, self.load, self.safe)

    def rows(self, composition: Composition) -> list[Row]:
        """The rows to mount."""
        rows = {row.id: row for row in (*composition.rows, *self.extra_rows)}.values()
        return [row for row in rows if not row.disabled]

    def prepare(self, rows: Iterable[Row]) -> list[Spec]:
        """Load each row's code and fill its config.

        A mistake in a row raises ConfigError. Broken code gives a spec that holds the failure.
        """
        settings = Settings()
        return [spec for row in rows for spec in self._prepare(row, settings)]

    def check(self, rows: Iterable[Row]) -> None:
        """Raise ConfigError for a row that names no plugin. Runs no plugin's code."""
        for row in rows:
            if not row.disabled:
                self._check_exists(row)

    def load(self, point: EntryPoint) -> Any:
        """What an entry point names. Editable source, which a tool may write, is checked first."""
        unit = unit_name(point.module)
        root = None if is_own(point) else editable_root(unit)
        if root and not root.resolve().is_relative_to(self.home.site):
            self.sources.take_on(unit, root.resolve())
        return point.load()

    def with_flags(self, spec: Spec) -> Spec:
        flags = flags_of(spec.plugin.config if spec.plugin else None)
        given = {it.field: self.flags[it.names[0]] for it in flags if it.names[0] in self.flags}
        try:
            return spec._replace(config=attrs.evolve(spec.config, **given)) if given else spec
        except (ValueError, TypeError) as error:
            raise ConfigError(str(error.args[0])) from None

    async def start(self, specs: Sequence[Spec] | None = None) -> list[str]:
        """Mount the profile. Returns a sentence for each plugin that does not run."""
        warnings: list[str] = []
        if specs is None:
            specs, warnings = self.prepare(self.rows(self.composition)), self.composition.warnings
        self.trust.starting = False
        await self.tree.apply(specs)
        idle = (mount for mount in self.tree.mounts.values() if mount.state != "active")
        return [*warnings, *map(self.tree.graph.why, idle)]

    def _prepare(self, row: Row, settings: Settings) -> list[Spec]:
        self._check_exists(row)
        try:
            with watchdog(self.tree.time_limit):
                plugins = self._load(row)
        except Unapproved as error:  # it names its file
            return [Spec(row, None, None, Failure(row.id, str(error)))]
        except (Exception, SystemExit, TimeLimit) as error:
            return [Spec(row, None, None, Failure.of(row.id, error, str(row.path or row.origin)))]
        if row.config and not any(plugin.config for plugin in plugins):
            raise row.config_origin.error(f"the plugin of row {row.id!r} takes no config.")
        specs: list[Spec] = []
        part_of = row.id if len(plugins) > 1 else None
        for plugin in plugins:
            own = row._replace(id=f"{row.id}.{plugin.name}") if part_of else row
            if self.inert and (plugin.acts or plugin.provides == "app"):
                specs.append(Spec(own, Plugin(_idle, guard=False), None, None, part_of))
                continue
            try:
                config = plugin.config and settings.fill(
                    plugin.config, row.config, row.config_origin
                )
            except ConfigError as error:
                if row.config_origin.text:
                    raise
                # No patch mentions this plugin, so its unmet config must not stop the others.
                specs.append(Spec(own, plugin, None, Failure(own.id, str(error)), part_of))
            else:
                specs.append(self.with_flags(Spec(own, plugin, config, None, part_of)))
        return specs

    def _check_exists(self, row: Row) -> None:
        known = self.installed["dsh.plugins"]
        if path := row.path:
            if not path.exists() and path not in self.sources.pinned:
                hint = nearest(path.name, (it.name for it in path.parent.glob("*.py")))
                raise row.origin.error(f"there is no file or package at {path}.{hint}")
        elif isinstance(row.name, str) and row.name not in known:
            hint = nearest(row.name, known) or " Install it with `dsh plugin add`."
            raise row.origin.error(f"no installed plugin is named {row.name!r}.{hint}")

    def _load(self, row: Row) -> list[Plugin]:
        if isinstance(row.name, Plugin):
            return [row.name]
        if path := row.path:
            return plugins_in(self.sources.import_path(path))
        found = self.load(self.installed["dsh.plugins"][row.name])
        if isinstance(found, ModuleType):
            return plugins_in(found)
        if not isinstance(found, Plugin):
            raise DshError(f"the entry point {row.name!r} is not a plugin. Put @plugin on it.")
        return [found]
