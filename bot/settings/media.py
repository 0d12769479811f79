"""Reads media settings."""

from agent_core.media.options import MediaOptions
from bot.settings.sources import Sources

KEYS: tuple[str, ...] = ()  # of config.yaml


def read(sources: Sources) -> MediaOptions:
    return MediaOptions()
