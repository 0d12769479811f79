"""Connects through a SOCKS 5 proxy to a checked address, and verifies the certificate against the name.

aiohttp-socks uses one host for both, so it cannot be held to an address that has been checked.
"""

import asyncio
import ssl
from typing import Any

import aiohttp
from python_socks import ProxyConnectionError, ProxyError
from python_socks.async_.asyncio import Proxy

from agent_core.features.web.network import WebRequestError


class SocksConnector(aiohttp.TCPConnector):
    """An aiohttp connector that opens each connection through the proxy.

    aiohttp has no public hook for this, so a private method is overridden. pyproject.toml bounds its version,
    and a test fails if the method moves.
    """

    def __init__(self, proxy: str, **options: Any) -> None:
        super().__init__(**options)
        self._socks = Proxy.from_url(proxy.replace("socks5h:", "socks5:"), rdns=True)

    async def _wrap_create_connection(
        self, *args: Any, addr_infos: list[Any], req: aiohttp.ClientRequest, **options: Any
    ) -> Any:
        try:
            tunnel = await self._socks.connect(*addr_infos[0][4][:2])
        except ProxyConnectionError:
            raise WebRequestError(
                "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be reached"
            ) from None
        except (ProxyError, EOFError) as error:
            raise WebRequestError(f"the SOCKS proxy made no connection ({error})") from None
        try:
            return await asyncio.get_running_loop().create_connection(
                *args, sock=tunnel, ssl=options["ssl"], server_hostname=options["server_hostname"]
            )
        except ssl.CertificateError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from None
