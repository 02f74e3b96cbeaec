"""The subcommands of `dsh plugin`."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import click
import msgspec
from rich.console import Console

from dsh.core import ConfigError, Home, Host, Row, Rows, nearest, printable, read_yaml
from dsh.creations import Creations
from dsh.session import Sessions

from . import _catalogs, _installing, _listing, _scaffold, _switching
from ._running import profile_options, with_tree

Patches = tuple[Path, ...]


@click.group("plugin")
def plugin_command() -> None:
    """Look at, install, switch and write plugins."""


@plugin_command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@profile_options
def list_plugins(as_json: bool, profile: str, patches: Patches) -> None:
    """List the mounted plugins, and those that could be."""

    async def look(host: Host) -> list[_listing.Entry]:
        return _listing.entries(host)

    found = with_tree(look, profile, patches)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        Console().print(_listing.table(found))


@plugin_command.command
@click.argument("name")
@profile_options
def why(name: str, profile: str, patches: Patches) -> None:
    """Say why a plugin runs or does not, and what it needs and provides."""

    async def look(host: Host) -> str:
        return "\n".join(_listing.why(host, name))

    click.echo(printable(with_tree(look, profile, patches)))


@plugin_command.command
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@profile_options
def graph(mermaid: bool, profile: str, patches: Patches) -> None:
    """Show which plugins depend on which."""

    async def look(host: Host) -> object:
        return "\n".join(_listing.mermaid(host)) if mermaid else _listing.outline(host)

    (click.echo if mermaid else Console().print)(with_tree(look, profile, patches))


@plugin_command.command
@click.argument("kind", type=click.Choice(_catalogs.KINDS))
@profile_options
def catalog(kind: str, profile: str, patches: Patches) -> None:
    """Describe all tools, events, services or config, in Markdown."""
    click.echo(with_tree(partial(_catalogs.render, kind=kind), profile, patches), nl=False)


@plugin_command.command
@click.argument("name")
@click.option("--instead-of", metavar="ROW", help="Put it in that row's place, as for a loop.")
@profile_options
def enable(name: str, instead_of: str | None, profile: str, patches: Patches) -> None:
    """Mount a plugin, a row or a file in every profile. A running dsh follows."""
    switch = partial(_switching.enable, name=name, instead_of=instead_of)
    click.echo(printable(with_tree(switch, profile, patches)))


@plugin_command.command
@click.argument("name")
@profile_options
def disable(name: str, profile: str, patches: Patches) -> None:
    """Unmount a row in every profile. A running dsh follows."""
    click.echo(with_tree(partial(_switching.disable, name=name), profile, patches))


@plugin_command.command
@click.argument("spec")
@click.option("-e", "--editable", is_flag=True, help="Load it from its folder, and reload on save.")
def add(spec: str, editable: bool) -> None:
    """Install a package (a name, folder, wheel or git URL) and enable its plugins."""
    added = _installing.add(Home(), spec, editable)
    click.echo(printable(f"Installed {added.name} {added.version}."))
    host, bundled = Host("base"), Rows()
    host.trust.everything = True  # this host loads only the package that the user has named
    for bundle in added.bundles:
        path = Path(host.load(host.installed["dsh.bundles"][bundle]))
        bundled.apply(*read_yaml(path), bundle, lambda _: True)
        click.echo(
            f"To use its bundle, add {bundle} to `bundles` in {host.home.profiles}/NAME.yml."
        )
    for name in added.plugins:
        if all(row.name != name for row in bundled.by_id.values()) and not _opt_in(host, name):
            try:
                click.echo(printable(with_tree(partial(_switching.enable, name=name))))
            except ConfigError as error:
                click.echo(printable(str(error)), err=True)


def _opt_in(host: Host, name: str) -> bool:
    with suppress(ConfigError):  # enabling it reports that
        return any(it.plugin and it.plugin.opt_in for it in host.prepare([Row(name, name)]))
    return False


@plugin_command.command
@click.argument("spec")
def remove(spec: str) -> None:
    """Uninstall a package that `add` installed, and take its rows out."""
    click.echo(f"Removed {_installing.remove(Home(), spec)}.")


def _next_steps(folder: Path) -> None:
    click.echo(f"Wrote {folder}. Next:\n  dsh plugin test {folder}\n  dsh plugin add -e {folder}")


@plugin_command.command
@click.argument("name")
@click.argument("folder", type=Path, required=False)
def new(name: str, folder: Path | None) -> None:
    """Write a package with a plugin and a test."""
    _scaffold.write_package(folder := folder or Path(name), name, "A plugin for dsh.")
    _next_steps(folder)


@plugin_command.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="[FOLDER] [PYTEST ARGUMENTS]")
def test(arguments: tuple[str, ...]) -> int:
    """Run a plugin package's tests on this dsh."""
    named = bool(arguments) and Path(arguments[0], "pyproject.toml").is_file()
    return _scaffold.run_tests(Path(arguments[0] if named else "."), arguments[named:])


@plugin_command.command
@click.argument("session")
@click.argument("name")
@click.argument("folder", type=Path, required=False)
def export(session: str, name: str, folder: Path | None) -> None:
    """Write a plugin that the agent made in SESSION as a package."""

    async def look(host: Host) -> Creations:
        sessions = host.tree.ctx.require(Sessions)
        with closing(sessions.open(sessions.find(session))) as log:
            return log.project(Creations)

    if name not in (made := with_tree(look).plugins):
        hint = nearest(name, made) or f" It has: {', '.join(made) or 'none'}."
        raise ConfigError(f"that session has no plugin {name!r}.{hint}")
    it = made[name].current
    _scaffold.write_package(folder := folder or Path(name), name, it.purpose, it.source, it.test)
    _next_steps(folder)
