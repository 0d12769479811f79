"""Reads the settings of proxies and certificates."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.settings.values import Value
from bot.settings.sources import Sources

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")  # libraries read one or the other
SCHEMES = ("http", "https", "socks5", "socks5h")


def read_network(sources: Sources) -> dict[str, str]:
    """Return the variables to put in the environment, in a form that every library reads the same way."""
    found = {name: proxy_url(value) for name in PROXIES if (value := sources.variable(name))}
    if exceptions := sources.variable("NO_PROXY"):
        found["NO_PROXY"] = exceptions.text()
    found |= {name.lower(): text for name, text in found.items()}
    if engine := sources.variable("DOCKER_HOST"):  # or the SDK would miss one in .env, and use the default
        found["DOCKER_HOST"] = engine.text()
    if folder := sources.variable("SSL_CERT_DIR"):
        found["SSL_CERT_DIR"] = folder.text()
    if given := [value for value in map(sources.variable, BUNDLES) if value]:
        found |= dict.fromkeys(BUNDLES, _bundle(given[0], sources.cwd))
    return found


def _bundle(value: Value, cwd: Path) -> str:
    """Check a file of certificates. OpenSSL ignores a bad file, and then every connection fails."""
    file = value.path(cwd, value.variables)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except OSError:
        raise value.error("names no file of PEM certificates. Correct the path, or unset it") from None
    return str(file)


def proxy_url(value: Value) -> str:
    """Return the checked URL of a proxy, with its scheme."""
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
