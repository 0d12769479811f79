"""Where the gateway listens, and its token."""

from dataclasses import dataclass

from bot.settings.sources import Sources

KEYS = ("gateway",)  # of config.yaml


@dataclass(frozen=True)
class GatewayOptions:
    port: int


def read(sources: Sources) -> GatewayOptions:
    return GatewayOptions(sources.variable("CHITAL_PORT").number(2026, least=0))
