"""Proxies and certificates: the usual variables, and a channel's own proxy."""

from urllib.parse import urlsplit

from bot.settings.sources import Sources
from bot.settings.values import Value

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
SCHEMES = ("http", "https", "socks5", "socks5h")


def read_network(sources: Sources) -> dict[str, str]:
    """Checked, and spelt so that every library reads them alike, for the process's environment."""
    found = {name: proxy_url(value) for name in PROXIES if (value := sources.variable(name))}
    if exceptions := sources.variable("NO_PROXY"):
        found["NO_PROXY"] = exceptions.text()
    found |= {name.lower(): text for name, text in found.items()}
    found |= {name: value.text() for name in CERTIFICATES if (value := sources.variable(name))}
    if bundle := found.get("SSL_CERT_FILE") or found.get("REQUESTS_CA_BUNDLE"):
        found = {"SSL_CERT_FILE": bundle, "REQUESTS_CA_BUNDLE": bundle} | found
    return found


def proxy_url(value: Value) -> str:
    scheme, _, rest = value.text().rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())
    try:
        parts = urlsplit(url := f"{scheme}://{rest}")
        usable = (
            scheme in SCHEMES
            and parts.hostname
            and (parts.port or scheme.startswith("http"))
            and " " not in url
        )
    except ValueError:
        usable = False
    if not usable:
        raise value.error("is not a proxy that can be used. Write http://HOST:PORT or socks5://HOST:PORT")
    return url
