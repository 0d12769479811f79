"""Connects the sandbox's proxy to an allowed host, directly or through the bot's own proxy."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from agent_core.common import ip_addresses, proxies
from agent_core.sandbox import allowed_hosts

CONNECT_SECONDS = 15

StreamPair = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def proxy_for(scheme: str, host: str, port: int) -> SplitResult | None:
    """Return the proxy that the bot's environment sets for this host, if any."""
    url = proxies.proxy_for_host(scheme, allowed_hosts.join(host, port))
    return urlsplit(url) if url else None


async def public_addresses(host: str, *, proxied: bool) -> list[str] | None:
    """Resolve a name that only a wildcard allows. Return None if it is private, and [] if it is unknown."""
    found = []
    with suppress(OSError):
        async with asyncio.timeout(CONNECT_SECONDS):
            answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        found = [ip_address(answer[4][0]) for answer in answers]
    # Only the proxy can resolve such a name.
    if proxied and all(address in ip_addresses.FAKE_IPS for address in found):
        return None if ip_addresses.is_local_name(host) else [host]
    return list(map(str, found)) if all(map(ip_addresses.is_public, found)) else None


async def connect(candidates: Sequence[str], port: int, proxy: SplitResult | None) -> StreamPair:
    """Connect to the first candidate that answers. Raises OSError."""
    for host in candidates:
        with suppress(OSError, ProxyError):
            async with asyncio.timeout(CONNECT_SECONDS):
                if proxy:
                    return await _tunnel(host, port, proxy)
                return await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
    raise ConnectionError


async def _tunnel(host: str, port: int, proxy: SplitResult) -> StreamPair:
    secure = proxy.scheme == "https"
    stream = await Proxy(
        ProxyType.SOCKS5 if proxy.scheme.startswith("socks") else ProxyType.HTTP,
        proxy.hostname or "",
        proxy.port or (443 if secure else 80),
        unquote(proxy.username or ""),
        unquote(proxy.password or ""),
        proxy_ssl=await asyncio.to_thread(proxies.tls_context) if secure else None,
    ).connect(host, port)
    return stream.reader, stream.writer
