"""Records which tool calls have started and finished, so that a restart does not repeat them."""

from typing import Literal

from sqlalchemy import select

from agent_core.common.messages import Message
from agent_core.db.database import Transaction
from agent_core.db.tables import journal
from agent_core.runs import history

CallOutcome = Literal["done", "failed", "refused", "unknown"]


def was_started(tx: Transaction, run_id: int, position: int) -> bool:
    this = (journal.c.run_id == run_id) & (journal.c.position == position)
    return tx.execute(select(journal.c.tool).where(this)).first() is not None


def start(tx: Transaction, run_id: int, position: int, tool: str) -> None:
    tx.add(journal, {"run_id": run_id, "position": position, "tool": tool, "started_at": tx.now})


def finish(tx: Transaction, run_id: int, position: int, result: Message) -> bool:
    """Store a call's result, and return whether the call had been started."""
    this = (journal.c.run_id == run_id) & (journal.c.position == position)
    history.append(tx, run_id, result)
    return tx.execute(journal.update().where(this).values(finished_at=tx.now)).rowcount > 0
