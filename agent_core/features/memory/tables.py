"""The database tables of remembered and forgotten facts."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Table, Text

from agent_core.db.tables import metadata

facts = Table(
    "facts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scope", Text, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("author_id", ForeignKey("people.id"), nullable=False),
    Column("run_id", ForeignKey("runs.id")),  # null if it came from /remember
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,  # messages refer to facts by id, so an id is never used again
)
forgotten = Table(
    "forgotten",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scope", Text, nullable=False, index=True),
    Column("fingerprint", JSON, nullable=False),
)
