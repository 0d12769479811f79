"""Where the gateway listens, and its token."""

import re
from dataclasses import dataclass, field

from bot.settings.sources import Sources

KEYS = ("gateway",)  # of config.yaml
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class GatewaySettings:
    host: str
    port: int  # 0: any that is free
    token: str = field(repr=False)  # empty: the one in the data folder


def read(sources: Sources) -> GatewaySettings:
    section, keys = sources.config["gateway"], ("host", "port", "api_token")
    sources.warn_of_other_keys(section, keys)
    host, port, token = (sources.variable(f"CHITAL_{key.upper()}") or section[key] for key in keys)
    name = host.text().strip("[]") or "127.0.0.1"
    if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", name):
        raise host.error("must be a name or an address with no scheme or port, such as 127.0.0.1 or 0.0.0.0")
    if port and not (re.fullmatch(r"[0-9]{1,5}", port.text()) and int(port.text()) <= 65_535):
        raise port.error("must be a whole number from 0 to 65535, such as 2026")
    if token and len(token.credential()) < SHORTEST_TOKEN:
        raise token.error(
            f"is easy to guess. Use {SHORTEST_TOKEN} characters or more, or unset it to have one made"
        )
    return GatewaySettings(name, port.number(2026, least=0), token.credential())
