"""Gives the bot's connections their proxy and their trusted certificates, from the usual variables.

A bot with its own process has these in its environment. An embedded bot must leave the program's environment
alone, so it keeps them in `OWN_VARIABLES`, which its tasks and their threads inherit.
"""

import os
import ssl
import urllib.request
from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the sandbox imports this module, and needs only the standard library
    from yarl import URL

OWN_VARIABLES: ContextVar[Mapping[str, str] | None] = ContextVar("own_network_variables", default=None)


def environment() -> dict[str, str]:
    """Return a copy of the environment, with the bot's own network variables in it."""
    return {**os.environ, **(OWN_VARIABLES.get() or {})}


def proxy_for(url: "URL") -> str | None:
    return proxy_for_host(url.scheme, f"{url.raw_host}:{url.port}")


def proxy_for_host(scheme: str, host_and_port: str) -> str | None:
    variables = OWN_VARIABLES.get() or {}
    own = {name.removesuffix("_proxy"): text for name, text in variables.items() if name.endswith("_proxy")}
    proxies = urllib.request.getproxies() | own
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    if own:
        direct = urllib.request.proxy_bypass_environment(host_and_port, proxies)  # type: ignore[attr-defined]
    else:
        direct = urllib.request.proxy_bypass(host_and_port)
    return None if direct else proxy


def tls_context() -> ssl.SSLContext:
    """Return a context that trusts what OpenSSL would trust with the bot's variables. It reads files."""
    own = OWN_VARIABLES.get() or {}
    if "SSL_CERT_FILE" not in own and "SSL_CERT_DIR" not in own:
        return ssl.create_default_context()
    usual = ssl.get_default_verify_paths()
    return ssl.create_default_context(
        cafile=own.get("SSL_CERT_FILE", usual.cafile), capath=own.get("SSL_CERT_DIR", usual.capath)
    )
