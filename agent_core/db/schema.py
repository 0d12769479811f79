"""The tables. A change here needs a revision in migrations/. Times are seconds since the epoch."""

from agent_core.db import full_text_tables, gateway_tables, policy_tables
from agent_core.db import tables as db_tables
from agent_core.db.tables import metadata
from agent_core.features.alerts import tables as alert_tables
from agent_core.features.budgets import tables as budget_tables

__all__ = ["REVISION", "alerts", "budgets", "core", "fulltext", "metadata", "team", "web"]

REVISION = "0001"  # the newest migration; a test keeps this true
