"""Makes one HTTP request, through the right proxy and to checked addresses, and explains its failures."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import IO, Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from agent_core.common.ip_addresses import IpAddress
from agent_core.common.proxies import proxy_for, tls_context
from agent_core.tools.tool import ToolError

CONNECT_SECONDS = 6.0
MAX_HEADER_BYTES = 65_536  # large sites send security policies far longer than aiohttp's 8 kB
USER_AGENT = "Mozilla/5.0 (compatible; Chital)"


class WebError(ToolError):
    """A search or a fetch failed. The message is written for the model and the user."""


class WebRequestError(WebError):
    """A request failed. The message is only the cause, for the caller to put in a sentence."""


class WebClient:
    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context()

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, url: URL, addresses: Sequence[IpAddress] = (), **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, without following redirects. With `addresses`, nobody resolves the name again.

        Connections are not reused, so one that was opened for one host cannot serve another.
        """
        proxy, headers = proxy_for(url), {"User-Agent": USER_AGENT, **options.pop("headers", {})}
        tls = self._tls if url.scheme == "https" else True
        if proxy and proxy.startswith("socks"):
            from agent_core.features.web.socks import SocksConnector

            resolver = _FixedResolver(addresses or [url.raw_host])
            connector: aiohttp.TCPConnector = SocksConnector(proxy, resolver=resolver, ssl=tls)
        elif proxy:
            connector, options["proxy"] = aiohttp.TCPConnector(ssl=tls), proxy
            if addresses:
                headers["Host"], options["server_hostname"] = url.host_port_subcomponent, url.raw_host
                url = url.with_host(str(addresses[0]))
        else:
            connector = aiohttp.TCPConnector(
                resolver=_FixedResolver(addresses) if addresses else None, ssl=tls
            )
        with _translate_errors():
            async with (
                aiohttp.ClientSession(
                    connector=connector,
                    timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
                    max_field_size=MAX_HEADER_BYTES,
                ) as session,
                session.request(method, url, headers=headers, allow_redirects=False, **options) as response,
            ):
                yield response


async def read_body(response: aiohttp.ClientResponse, file: IO[bytes], max_mb: float) -> int:
    """Write the body to a file and return its size. The limit applies after decompression."""
    size = 0
    async for chunk in response.content.iter_chunked(65_536):
        if max(size := size + len(chunk), response.content_length or 0) > max_mb * 2**20:
            raise WebRequestError(f"it sent more than the limit of {max_mb:g} MB")
        file.write(chunk)
        await asyncio.sleep(0)  # a highly compressed body would otherwise block the event loop
    return size


class _FixedResolver(AbstractResolver):
    def __init__(self, addresses: Sequence[object]) -> None:
        self._addresses = list(map(str, addresses))

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    """Replace aiohttp's errors with ours, since its messages may quote a proxy's password."""
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        reason = getattr(error.certificate_error, "verify_message", "it cannot be verified")
        raise WebRequestError(
            f"its certificate is not trusted ({reason}); a private authority belongs in SSL_CERT_FILE"
        ) from None
    except aiohttp.ClientHttpProxyError as error:
        raise WebRequestError(f"the proxy answered HTTP {error.status}") from None
    except aiohttp.ClientProxyConnectionError:
        raise WebRequestError("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be reached") from None
    except aiohttp.ConnectionTimeoutError:
        raise WebRequestError(f"no connection was made in {CONNECT_SECONDS:g} s") from None
    except aiohttp.ClientConnectorError as error:
        raise WebRequestError(f"no connection was made ({error.strerror or type(error).__name__})") from None
    except aiohttp.ClientError as error:
        raise WebRequestError(f"the answer broke off or was malformed ({type(error).__name__})") from None
