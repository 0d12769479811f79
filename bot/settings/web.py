"""Reads web settings."""

from agent_core.web.options import WebOptions
from bot.settings.sources import Sources

KEYS: tuple[str, ...] = ()  # of config.yaml


def read(sources: Sources) -> WebOptions:
    return WebOptions()
