"""What the operator allows."""

from agent_core.policy.options import Policy
from bot.settings.sources import Sources

KEYS = ("policy",)  # of config.yaml


def read(sources: Sources) -> Policy:
    return Policy()
