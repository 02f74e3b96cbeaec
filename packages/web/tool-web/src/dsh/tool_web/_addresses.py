"""Which addresses `web_fetch` may reach. Nothing here touches the network."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Python calls these global: Azure's host agent; and, before 3.11.10, most of the second.
_NOT_PUBLIC = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))


def refusal(host: str, addresses: Sequence[str], allow: Sequence[str] = ()) -> str | None:
    """Why `host` may not be fetched. One address that is not public is enough."""
    if any(fnmatchcase(host.lower().rstrip("."), pattern.lower()) for pattern in allow):
        return None
    if not addresses:
        return f"{host} does not resolve on this machine, so it is not known to be public"
    for address in (_unwrapped(ip_address(it)) for it in addresses):
        if not _is_public(address) and not any(_holds(entry, address) for entry in allow):
            subject = host if host == str(address) else f"{host} is {address}, which"
            return f"{subject} is not a public address"
    return None


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFF_FFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        return address in _GLOBAL_UNICAST and address.is_global and not address.teredo
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


def _holds(entry: str, address: Address) -> bool:
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return False  # it is a host pattern
