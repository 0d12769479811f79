"""Finds the proxy for a URL in the usual environment variables."""

import urllib.request

from yarl import URL


def proxy_for(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if proxy and not urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}") else None
