"""Looks a host up once, and says which of its addresses may be connected to."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import ip_address

from yarl import URL

from agent_core.common.ip_addresses import FAKE_IPS, IpAddress, is_local_name, is_permitted, parse_ip_literal
from agent_core.common.proxies import proxy_for
from agent_core.features.web.network import WebError
from agent_core.features.web.settings import WebSettings
from agent_core.sandbox import allowed_hosts

DNS_TIMEOUT_SECONDS = 6.0
TRUST_PROXY_HINT = "the operator can leave names to the proxy with CHITAL_WEB_TRUST_PROXY=true"

Resolver = Callable[[str], Awaitable[Sequence[IpAddress]]]
AllowedHosts = tuple[str, ...] | None  # the only hosts that a run may contact. None: any


async def resolve_host(host: str) -> list[IpAddress]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def require_allowed_host(url: URL, reach: AllowedHosts) -> None:
    """Comes before any look-up, since a name alone can carry data out."""
    host, port = (url.raw_host or "").removesuffix("."), url.port or 0
    if reach is not None and not allowed_hosts.match(reach, host, port):
        raise WebError(
            f"{allowed_hosts.entry_for(host, port)} is not among this alert hook's allow_hosts, so it was not "
            "contacted. The operator can add it there."
        )


class AddressGuard:
    def __init__(self, options: WebSettings, resolver: Resolver) -> None:
        self._allowed, self._trust_proxy, self._resolver = (
            options.allow_private,
            options.trust_proxy,
            resolver,
        )

    async def addresses(self, url: URL) -> list[IpAddress]:
        """Empty only where a proxy is in use, and the operator lets it look this name up."""
        host, port, proxied = url.raw_host or "", url.port or 0, proxy_for(url) is not None
        if (address := parse_ip_literal(host)) is not None:
            if not is_permitted(host, address, port, self._allowed):
                raise _refusal(host)
            return [address]
        if proxied and any(rule.covers(host, port) for rule in self._allowed):
            return []

        found = await self._look_up(host)
        usable = [address for address in found if is_permitted(host, address, port, self._allowed)]
        fakes = [address for address in found if address in FAKE_IPS]
        if self._trust_proxy and not is_local_name(host):
            if proxied and (usable or fakes or not found):
                return []
            usable += fakes  # a proxy that works as a network interface needs no variable
        if usable:
            return sorted(usable, key=lambda address: address.version)  # a proxy is given only the first
        if is_local_name(host) and (found or proxied):
            raise _refusal(host)
        if fakes:
            raise WebError(
                f"{host} was not fetched: a proxy's fake-IP DNS (198.18.0.0/15) hides its real address, "
                f"so it cannot be checked. If that is intended, {TRUST_PROXY_HINT}."
            )
        if found:
            raise _refusal(host)
        remedy = f" If this machine cannot resolve names itself, {TRUST_PROXY_HINT}." if proxied else ""
        raise WebError(f"The name {host} was not found. Check the URL.{remedy}")

    async def _look_up(self, host: str) -> Sequence[IpAddress]:
        try:
            async with asyncio.timeout(DNS_TIMEOUT_SECONDS):
                return await self._resolver(host)
        except (OSError, UnicodeError):
            return ()


def _refusal(host: str) -> WebError:
    return WebError(
        f"{host} is not on the public internet, so it was not fetched. "
        "The operator can allow a host or a network in CHITAL_WEB_ALLOW_PRIVATE."
    )
