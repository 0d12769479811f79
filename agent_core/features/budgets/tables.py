"""The database tables of budget warnings and stops. Spending itself is in the `usage` table."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, Table, Text

from agent_core.db.tables import metadata

budget_warnings = Table(
    "budget_warnings",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("period", Text, primary_key=True),  # a date, or a run's id
)

budget_stops = Table(
    "budget_stops",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("subject", Text, nullable=False),  # a person, a room, or a person's runs in a conversation
    Column("day", Text, nullable=False),
    Column("unit", Text, nullable=False),
    Column("run_id", ForeignKey("runs.id"), nullable=False),  # the latest run that it stopped
    Column("raised_to", Double),  # null until an admin extends it
    Column("heir_id", ForeignKey("runs.id")),  # the later run that received the extension of a run's budget
    Index(None, "subject", "scope", "day"),
    sqlite_autoincrement=True,  # people know a stop by its id
)
