"""From the command line to a subcommand or a profile, and from errors to exit statuses."""

import gc
import io
import sys
from collections.abc import Sequence

import click

from dsh.core import ConfigError, DshError, Home, Host, Installed, nearest, printable, profile_names

from ._run import run_profile

USAGE = """\
Usage: dsh [run] [--profile NAME] [--patch FILE]... [ARGUMENTS]
       dsh PROFILE [ARGUMENTS]
       dsh COMMAND [ARGUMENTS]

A coding-agent harness in which everything is a plugin. With no arguments, opens the terminal app.

  dsh "FIRST MESSAGE"    open the terminal app and send that
  dsh headless "TASK"    do one task and print the answer
  dsh PROFILE --help     the flags of a profile
  dsh COMMAND --help     what a command does
  dsh --version

Profiles: {profiles}
Commands: {commands}"""


def dispatch(arguments: Sequence[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return _route(list(arguments))
    except click.exceptions.Exit as exit:
        return exit.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return 130
    except BrokenPipeError:
        return 1
    except DshError as error:
        click.echo(f"dsh: {printable(str(error))}", err=True)
        return 2 if isinstance(error, ConfigError) else 1


def _route(arguments: list[str]) -> int:
    home = Home()
    installed = Installed(home, safe="--safe" in arguments)
    profiles, commands = profile_names(home, installed), installed["dsh.commands"]
    first, rest = (arguments[0], arguments[1:]) if arguments else ("run", [])
    if first in ("-V", "--version"):
        from importlib_metadata import version

        click.echo(f"dsh {version('dsh-launcher')}")
    elif arguments in (["-h"], ["--help"], ["help"]):
        click.echo(USAGE.format(profiles=", ".join(profiles), commands=", ".join(sorted(commands))))
    elif first in commands:
        command: click.Command = Host(first, home=home, installed=installed).load(commands[first])
        gc.freeze()
        gc.enable()
        status = command.main(rest, f"dsh {first}", standalone_mode=False)
        return status if type(status) is int else 0
    elif first in profiles:
        return run_profile(["--profile", first, *rest], home, installed)
    elif first == "run":
        return run_profile(rest, home, installed)
    elif (
        first.startswith("-") or _is_prompt(first) or any(it.startswith("--profile") for it in rest)
    ):
        return run_profile(arguments, home, installed)
    else:
        hint = nearest(first, [*profiles, *commands]) or ' For a task, use: dsh headless "TASK".'
        raise ConfigError(f"{first!r} is not a command or a profile.{hint}")
    return 0


def _is_prompt(word: str) -> bool:
    """As against a mistyped name."""
    return " " in word or "\n" in word or not word.isascii()
