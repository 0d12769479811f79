"""Opens an adapter's HTTP and WebSocket connections through the right proxy, and classifies failures."""

import contextlib
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from channels.errors import TransientError

CONNECT_TIMEOUT_SECONDS = 10.0
CALL_TIMEOUT_SECONDS = 30.0
TRANSFER_TIMEOUT_SECONDS = 600.0

_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.WSServerHandshakeError,
    aiohttp.InvalidURL,
    aiohttp.NonHttpUrlClientError,
)


class ChannelHttpClient:
    """Makes one adapter's requests. `proxy` is a URL, "direct", or empty to use the environment's."""

    def __init__(self, platform: str, proxy: str = "") -> None:
        self._platform, self._proxy = platform, proxy
        self._by_origin: dict[tuple[str, str], aiohttp.ClientSession] = {}
        self._by_proxy: dict[str | None, aiohttp.ClientSession] = {}

    def proxy_for(self, url: str) -> str | None:
        if self._proxy:
            return None if self._proxy == "direct" else self._proxy
        parts, proxies = urlsplit(url), urllib.request.getproxies()
        proxy = proxies.get(parts.scheme.replace("ws", "http")) or proxies.get("all")
        return proxy if proxy and not urllib.request.proxy_bypass(parts.netloc) else None

    def session(self, url: str) -> aiohttp.ClientSession:
        """Return the session for a URL's host.

        The proxy is chosen once per host, because aiohttp's `trust_env` would use a thread on every request.
        """
        origin = urlsplit(url)[:2]
        if origin not in self._by_origin:
            proxy = self.proxy_for(url)
            if proxy not in self._by_proxy:
                self._by_proxy[proxy] = _open_session(proxy)
            self._by_origin[origin] = self._by_proxy[proxy]
        return self._by_origin[origin]

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, url: str, seconds: float, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=min(CONNECT_TIMEOUT_SECONDS, seconds / 2))
        with self.classify_errors():
            async with self.session(url).request(
                method, url, timeout=timeout, allow_redirects=method == "GET", **options
            ) as response:
                yield response

    @contextlib.contextmanager
    def classify_errors(self) -> Iterator[None]:
        """Turn network errors into `TransientError`.

        The cause is dropped, because it may quote a URL that holds a credential.
        """
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            raise self._untrusted(error.certificate_error) from None
        except ssl.SSLCertVerificationError as error:  # as it comes through a SOCKS proxy
            raise self._untrusted(error) from None
        except _NEVER_SENT as error:
            reason = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
            raise self._unreachable(reason) from None
        except TimeoutError:
            raise TransientError(f"{self._platform} did not answer in time", uncertain=True) from None
        except aiohttp.ClientError as error:
            raise TransientError(
                f"the connection to {self._platform} broke ({type(error).__name__})", uncertain=True
            ) from None
        except Exception as error:
            if not type(error).__module__.startswith(("aiohttp_socks", "python_socks")):
                raise
            raise self._unreachable(f"the SOCKS proxy failed: {type(error).__name__}") from None

    async def close(self) -> None:
        sessions, self._by_proxy, self._by_origin = self._by_proxy.values(), {}, {}
        for session in sessions:
            await session.close()

    def _untrusted(self, error: Exception) -> TransientError:
        reason = getattr(error, "verify_message", "it cannot be verified")
        return TransientError(
            f"the certificate of {self._platform} is not trusted ({reason}): "
            "if it comes from your own authority, name that in SSL_CERT_FILE"
        )

    def _unreachable(self, reason: str) -> TransientError:
        return TransientError(
            f"cannot reach {self._platform} ({reason}): check the network, the proxy and its URL setting"
        )


def _open_session(proxy: str | None) -> aiohttp.ClientSession:
    # No cap on connections: with one, slow uploads would hold up sends.
    if proxy and proxy.startswith("socks"):
        from aiohttp_socks import ProxyConnector

        # The proxy looks names up: where one is needed, the local resolver is often blocked too.
        connector = ProxyConnector.from_url(proxy.replace("socks5h:", "socks5:"), rdns=True, limit=0)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return aiohttp.ClientSession(
        proxy=proxy, connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )
