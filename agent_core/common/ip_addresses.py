"""Decides which addresses the model may make us connect to. Nothing here resolves or connects."""

import contextlib
import re
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

IpAddress = IPv4Address | IPv6Address

# Clash, Surge and their like answer every look-up from this range, and resolve the name when it is used.
FAKE_IPS = IPv4Network("198.18.0.0/15")

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_ENDING_IN_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))  # mapped, and NAT64
# What `is_global` lets through in some versions of Python, and Azure's endpoint for a machine's own host.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "3fff::/20"))
)
_LOCAL_SUFFIXES = ("localhost", "local", "localdomain", "internal", "intranet", "lan", "home", "corp", "arpa")


def parse_ip_literal(host: str) -> IpAddress | None:
    """Return the address that `host` spells, as 127.1, 0x7f000001 and [::1] do, or None for a name."""
    host = host.strip("[]").rstrip(".")
    with contextlib.suppress(ValueError, OSError):
        if ":" in host:
            return IPv6Address(host.partition("%")[0])
        if re.fullmatch(r"[0-9a-fA-FxX.]+", host):
            return IPv4Address(socket.inet_aton(host))
    return None


def effective_address(address: IpAddress) -> IpAddress:
    """Return the address that a packet really reaches. Some IPv6 addresses only wrap an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in network for network in _ENDING_IN_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def is_public(address: IpAddress) -> bool:
    address = effective_address(address)
    if address.is_multicast or any(address in network for network in _SPECIAL):
        return False
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)


def is_local_name(host: str) -> bool:
    """Return whether a name's form alone shows that it is not public, for when it cannot be resolved."""
    rest, _, suffix = host.lower().rstrip(".").rpartition(".")
    return not rest or suffix in _LOCAL_SUFFIXES or suffix.isdigit()


@dataclass(frozen=True)
class HostRule:
    """One entry of an operator's list: a name, `*.name`, an address or a network."""

    target: str | IPv4Network | IPv6Network
    port: int | None = None  # None: any

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a rule, or raise ValueError. A name or an IPv4 address may end in `:port`."""
        with contextlib.suppress(ValueError):
            return cls(ip_network(text, strict=False))
        host, colon, digits = text.lower().partition(":")
        port = int(digits) if colon else None
        if port is not None and not 0 < port < 2**16:
            raise ValueError("no such port")
        with contextlib.suppress(ValueError):
            return cls(ip_network(ip_address(host)), port)
        name = host.rstrip(".").encode("idna").decode()
        if not re.fullmatch(r"(\*\.)?([\w-]+\.)*[a-z][\w-]*", name):
            raise ValueError("neither a name nor a network")
        return cls(name, port)

    def covers(self, host: str | IpAddress, port: int) -> bool:
        """Return whether the rule matches. Name rules match only names, and address rules only addresses."""
        if self.port not in (None, port):
            return False
        if not isinstance(self.target, str):
            return not isinstance(host, str) and effective_address(host) in self.target
        if not isinstance(host, str):
            return False
        name = host.lower().rstrip(".")
        return name.endswith(self.target[1:]) if self.target.startswith("*.") else name == self.target


def is_permitted(host: str, address: IpAddress, port: int, allowed: tuple[HostRule, ...] = ()) -> bool:
    """Return whether we may connect to `address`, which `host` resolved to.

    The caller must then connect to that address, never to the name.
    """
    return is_public(address) or any(
        rule.covers(host, port) or rule.covers(address, port) for rule in allowed
    )
