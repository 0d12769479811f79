"""The section `budgets`."""

from collections.abc import Sequence

from agent_core.models.spec import ModelSpec
from agent_core.policy.budgets import Budgets
from bot.settings.sources import Sources

KEYS = ("budgets",)  # of config.yaml


def read(sources: Sources, models: Sequence[ModelSpec]) -> Budgets:
    return Budgets()
