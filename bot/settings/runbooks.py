"""The section `runbooks`."""

from agent_core.runbooks.options import Runbook
from bot.settings.sources import Sources

KEYS = ("runbooks",)  # of config.yaml


def read(sources: Sources) -> dict[str, Runbook]:
    return {}
