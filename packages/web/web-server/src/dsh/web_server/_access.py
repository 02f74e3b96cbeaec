"""Who may talk to the server. It can run commands, so every request is presumed hostile.

The Host check stops DNS rebinding, and the Origin check other pages, those on another port of
this machine too. The token stops other programs. It is never put in a cookie, since a browser
sends a host's cookies to all of its ports.
"""

import ipaddress
import secrets
import time
from collections.abc import Sequence

from aiohttp import web as http
from yarl import URL

from dsh.core import ConfigError

_TICKET_SECONDS = 120
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dsh"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Keys:
    """The token of this process, and tickets: each can be exchanged for it once."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)
        self._tickets: dict[str, float] = {}

    def issue_ticket(self) -> str:
        ticket = secrets.token_urlsafe(32)
        self._tickets[ticket] = time.monotonic() + _TICKET_SECONDS
        return ticket

    def is_token(self, text: str) -> bool:
        return text.isascii() and secrets.compare_digest(text, self.token)

    def redeem(self, text: str) -> bool:
        return self.is_token(text) or self._tickets.pop(text, 0) > time.monotonic()


class Access:
    def __init__(self, keys: Keys, host: str, trusted_hosts: Sequence[str]) -> None:
        self.keys = keys
        self._name = f"[{host}]" if ":" in host else host
        self._trusted = [name.lower() for name in trusted_hosts]
        self._hosts: set[str] = set()
        if _is_wildcard(host):
            raise ConfigError(
                f"--host {host!r} would listen on every network. Name one address of this "
                "machine, or keep the default and use an SSH tunnel."
            )

    def listening_on(self, port: int) -> str:
        """Accept the names of that port from now on. Returns the server's URL."""
        own = {self._name.lower(), *_LOOPBACK}
        self._hosts = {f"{name}:{port}" for name in (*own, *self._trusted)} | {*self._trusted}
        if port == 80:
            self._hosts |= own
        return str(URL(f"http://{self._name}:{port}"))

    def check_source(self, request: http.Request) -> None:
        host = request.headers.get("Host", "").lower()
        if host not in self._hosts:
            raise http.HTTPForbidden(
                text="This server is not known by that name. Start it with --trusted-host NAME."
            )
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise http.HTTPForbidden(text="Requests from other pages are refused.")

    def check_token(self, request: http.Request) -> None:
        # A browser's WebSocket can set no header but its list of protocols.
        offered = request.headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2].strip()
        if not self.keys.is_token(bearer(request) or offered):
            raise unauthorized()


def bearer(request: http.Request) -> str:
    return request.headers.get("Authorization", "").partition("Bearer ")[2]


def unauthorized() -> http.HTTPException:
    return http.HTTPUnauthorized(
        text="The token is missing or wrong. Open the URL that `dsh web` printed.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _is_wildcard(host: str) -> bool:
    import socket

    try:  # resolved, since "0" and "0x0" are spellings of 0.0.0.0 too
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise ConfigError(f"--host {host!r} is not an address of this machine.") from None
    return any(ipaddress.ip_address(address[0]).is_unspecified for *_, address in found)
