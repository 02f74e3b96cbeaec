"""The launcher's own flags, and those that the profile's plugins declare."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dsh.core import Flag, Spec, flags_of

DEFAULT_PROFILE = "terminal"


def _own() -> list[click.Parameter]:
    return [
        click.Option(["--profile"], default=DEFAULT_PROFILE, metavar="NAME", help="What to run."),
        click.Option(
            ["--patch"],
            multiple=True,
            type=Path,
            metavar="FILE",
            help="Lay a patch over the profile.",
        ),
        click.Option(
            ["--trust"],
            is_flag=True,
            help="Run plugins, hooks and MCP servers from the workspace or the model, unasked.",
        ),
        click.Option(["--safe"], is_flag=True, help="Skip all plugins but dsh's own."),
        click.Option(
            ["--dump-config"], is_flag=True, help="Print each row and its layer, and exit."
        ),
    ]


def launcher_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Read before any plugin is loaded, so all other flags are passed over."""
    command = click.Command("dsh", params=_own(), add_help_option=False)
    lenient: Any = {"ignore_unknown_options": True, "allow_extra_args": True}
    return command.make_context("dsh", list(arguments), **lenient).params


def plugin_flags(arguments: Sequence[str], profile: str, specs: Sequence[Spec]) -> dict[str, Any]:
    """Those that were given, by their first name."""
    plugins = [spec.plugin for spec in specs if spec.plugin]
    flags = {it.names[0]: it for plugin in plugins for it in flags_of(plugin.config)}
    parameters = {name: _parameter(it, f"flag_{at}") for at, (name, it) in enumerate(flags.items())}
    app = next((plugin.description for plugin in plugins if plugin.provides == "app"), None)
    command = click.Command("dsh", params=[*parameters.values(), *_own()], help=app)
    context = command.make_context(
        f"dsh {profile}", list(arguments), help_option_names=["-h", "--help"]
    )
    return {
        name: context.params[parameter.name or ""]
        for name, parameter in parameters.items()
        if context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
    }


def _parameter(flag: Flag, key: str) -> click.Parameter:
    options = dict(flag.options)
    if "choices" in options:
        options["type"] = click.Choice(options.pop("choices"))
    if flag.names[0].startswith("-"):
        return click.Option([*flag.names, key], **options)
    options.setdefault("metavar", flag.names[0].upper())
    return click.Argument([key], required=False, **options)
