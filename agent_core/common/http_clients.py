"""Makes httpx2 clients that follow the bot's proxy and certificate settings, in an embedded bot too."""

import contextvars
from typing import Any

import httpx2
from yarl import URL

from agent_core.common import proxies


def new_client(**options: Any) -> httpx2.AsyncClient:
    """Return a client with these options. It loads certificates, which takes a moment."""
    if proxies.OWN_VARIABLES.get():
        limits = {"limits": options.pop("limits")} if "limits" in options else {}
        options["transport"] = _RoutingTransport(limits)
    return httpx2.AsyncClient(**options)


class _RoutingTransport(httpx2.AsyncBaseTransport):
    """Chooses the proxy for each request. httpx2 itself would look only in `os.environ`."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._tls = options, proxies.tls_context()
        self._context = contextvars.copy_context()
        self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = self._context.run(proxies.proxy_for, URL(str(request.url)))
        if url not in self._by_proxy:
            tls = self._tls if url and url.startswith("https:") else None
            proxy = httpx2.Proxy(url, ssl_context=tls) if url else None
            self._by_proxy[url] = httpx2.AsyncHTTPTransport(verify=self._tls, proxy=proxy, **self._options)
        return await self._by_proxy[url].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()
