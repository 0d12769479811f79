"""Checks whether any worker is alive, from the heartbeats that Procrastinate stores."""

from sqlalchemy import text

from agent_core.db.database import Transaction

HEARTBEAT_SECONDS = 3.0
HEARTBEAT_TIMEOUT_SECONDS = 15.0

_ALIVE = text("SELECT 1 FROM procrastinate_workers WHERE last_heartbeat > to_timestamp(:since) LIMIT 1")


def are_missing(tx: Transaction) -> bool:
    """Return whether there is a job queue with no live worker. SQLite has no queue, so there it is False."""
    if not (tx.on_postgresql and has_queue(tx)):
        return False
    return tx.execute(_ALIVE, {"since": tx.now - HEARTBEAT_TIMEOUT_SECONDS}).first() is None


def has_queue(tx: Transaction) -> bool:
    """Return whether Procrastinate's tables exist in this PostgreSQL database."""
    return tx.execute(text("SELECT to_regclass('procrastinate_workers')")).scalar() is not None
