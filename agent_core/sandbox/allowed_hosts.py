"""Parses and matches the hosts that commands may reach: `host` or `*.domain`, with an optional `:port`."""

import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

WEB_PORTS = (80, 443)  # what an entry without a port allows

_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z_][a-z0-9_-]{0,62}")
_MAX_NAME_CHARS = 253


def normalize_entry(text: str) -> str:
    """Return the canonical form of an entry or a URL. Raises ValueError."""
    parts = urlsplit(text if "://" in text else f"//{text}")
    if "@" in parts.netloc or parts.scheme not in ("", "http", "https"):
        raise ValueError("not a web address")
    if not parts.scheme and re.fullmatch(r"/\d+", parts.path):
        raise ValueError("a range of addresses")
    star = "*." if parts.netloc.startswith("*.") else ""
    host, port = split(parts.netloc.removeprefix(star))
    if star and not _NAME.fullmatch(host):
        raise ValueError("a wildcard before an address")
    return star + join(host, port)


def split(authority: str) -> tuple[str, int | None]:
    """Split an authority into its canonical host and its port, if it has one. Raises ValueError."""
    parts = urlsplit(f"//{authority}")
    if parts.netloc != authority or re.search("[@%]", authority) or parts.port == 0:
        raise ValueError("not a host and a port")
    host = (parts.hostname or "").encode("idna").decode().removesuffix(".")
    with suppress(ValueError):
        return str(ipaddress.ip_address(host)), parts.port
    if len(host) > _MAX_NAME_CHARS or not _NAME.fullmatch(host):
        raise ValueError("not a host name")
    return host, parts.port


def join(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def entry_for(host: str, port: int) -> str:
    """Return the entry that an operator would add to allow this host and port."""
    return join(host, None if port in WEB_PORTS else port)


def match(entries: Collection[str], host: str, port: int) -> Literal["exact", "wildcard"] | None:
    """Return how the entries allow this host and port, or None if they do not."""
    spellings = (join(host, port), entry_for(host, port))
    if any(entry in spellings for entry in entries):
        return "exact"
    suffixes = tuple(entry[1:] for entry in entries if entry.startswith("*."))
    return "wildcard" if any(spelling.endswith(suffixes) for spelling in spellings) else None
