"""Which environment variables a command does not get."""

import re

_SECRET_NAME = (
    r"(?i)(^|_)(KEYS?|TOKENS?|AUTH|PASS|PAT|DSN|COOKIES?|\w+PWD|(?<=_)PWD)($|_)"
    r"|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|TOKEN$|^OTEL_.*HEADERS$"
)
_NOT_SECRET = r"OLDPWD|SSH_AUTH_SOCK|GIT_CONFIG_KEY_\d+"
_SECRET_VALUE = r"://[^/@\s]*:[^/@\s]+@|^(sk-|gh[opsu]_|github_pat_|xox[bp]-)[\w-]{16}"
# Without these, a download would quietly go to the public index, or not through the proxy.
_ROUTES = r"(?i)PROXY|INDEX|REGISTRY"


def is_secret(name: str, value: str) -> bool:
    if re.search(_SECRET_NAME, name):
        return not re.fullmatch(_NOT_SECRET, name)
    return bool(re.search(_SECRET_VALUE, value)) and not re.search(_ROUTES, name)
