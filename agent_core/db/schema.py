"""The tables. A change here needs a revision in migrations/. Times are seconds since the epoch."""

from agent_core.store.schema import alerts, budgets, core, fulltext, team, web
from agent_core.store.schema.core import metadata

__all__ = ["REVISION", "alerts", "budgets", "core", "fulltext", "metadata", "team", "web"]

REVISION = "0001"  # the newest migration; a test keeps this true
