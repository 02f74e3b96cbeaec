"""macOS Seatbelt. The last rule that matches wins, and paths go in as parameters, never as code."""

import os
from collections.abc import Callable, Sequence
from pathlib import PurePath

from dsh.sandbox import Policy

from ._backend import Backend, T

_BASE = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write* (regex #"^/dev/(ttys|fd/)[0-9]+$"))
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny appleevent-send lsopen job-creation)
(deny network-outbound (remote unix-socket))"""
_NAME_LOOKUP = '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
_NO_NETWORK = "(deny network-outbound (remote ip))\n(deny network-inbound (local ip))"


class Seatbelt(Backend):
    name = "seatbelt"

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        rules = [_BASE, _NAME_LOOKUP if policy.network else _NO_NETWORK]
        parameters: list[str] = []

        def rule(action: str, paths: Sequence[str], match: str = "subpath") -> None:
            for path in paths:
                rules.append(f'({action} ({match} (param "P{len(parameters)}")))')
                parameters.append(f"-DP{len(parameters)}={path}")

        pins = {str(it) for hole in policy.holes for it in PurePath(hole).parents}
        rule("allow file-write*", policy.writable)
        rule("allow network-outbound", [policy.temp])
        rule("deny file-write*", [os.path.join(it, "hooks") for it in policy.git_folders])
        rule("deny file-write-unlink", sorted(pins), "literal")
        rule("deny file-read-data file-write*", policy.hidden)
        rule("allow file-read-data", policy.shown)
        return spawn(["/usr/bin/sandbox-exec", "-p", "\n".join(rules), *parameters, "--", *argv])
