"""`~/.npmrc` holds both settings and logins. Commands get the settings alone."""

import os
import re
from contextlib import suppress
from pathlib import Path

# A value that only names a variable, as `${NPM_TOKEN}` does, is no secret.
_LOGIN = rb"""(?imx)
    ^[^=\n]*(?:_auth(?:token)?|_password|\bkey(?:\[\])?)["' \t]*=
        (?![ \t"']*\$\{[^}\n]*\}["'\s]*$).*$
    |(?<=://)[^/@\s]*:[^/@\s]+@"""


def npmrc_without_logins() -> tuple[str, bytes] | None:
    """The path of the user's npm settings, and what they say besides, if they hold a login."""
    named = os.environ.get("npm_config_userconfig") or os.environ.get("NPM_CONFIG_USERCONFIG")  # noqa: SIM112
    path = os.path.realpath(os.path.expanduser(named or "~/.npmrc"))
    with suppress(OSError):
        if os.path.isfile(path):
            cleaned, logins = re.subn(_LOGIN, b"", Path(path).read_bytes())
            return (path, cleaned) if logins else None
    return None


def lend_npm_settings(temp: str, settings: bytes) -> dict[str, str]:
    copy = os.path.join(temp, "npmrc")
    with suppress(OSError), open(copy, "xb") as file:  # "x": a command may have put a link there
        file.write(settings)
    return dict.fromkeys(("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), copy)
