"""The section `hooks`."""

from agent_core.alerts.options import Hook
from bot.settings.sources import Sources

KEYS = ("hooks",)  # of config.yaml


def read(sources: Sources) -> dict[str, Hook]:
    return {}
