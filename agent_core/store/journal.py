"""Which tool calls were begun and which finished."""

from typing import Literal

from sqlalchemy import select

from agent_core.messages import Call, Message
from agent_core.store import audit, history
from agent_core.store.database import Transaction
from agent_core.store.runs import Run
from agent_core.store.schema.core import journal

CallOutcome = Literal["done", "failed", "refused", "unknown"]


def was_started(tx: Transaction, run_id: int, position: int) -> bool:
    this = (journal.c.run_id == run_id) & (journal.c.position == position)
    return tx.execute(select(journal.c.tool).where(this)).first() is not None


def start(tx: Transaction, run: Run, position: int, call: Call) -> None:
    tx.execute(
        journal.insert(), {"run_id": run.id, "position": position, "tool": call.name, "started_at": tx.now}
    )
    audit.record_call(tx, run, position, call.name, call.arguments, "started")


def finish(
    tx: Transaction, run: Run, position: int, call: Call, result: Message, outcome: CallOutcome
) -> None:
    this = (journal.c.run_id == run.id) & (journal.c.position == position)
    started = tx.execute(journal.update().where(this).values(finished_at=tx.now)).rowcount
    history.append(tx, run.id, result)
    audit.record_call(tx, run, position, call.name, "" if started else call.arguments, outcome)


def connected(tx: Transaction, run: Run, position: int, target: str, *, allowed: bool) -> None:
    """A connection that the command at `position` asked for."""
    audit.record_call(tx, run, position, "connect", target, "allowed" if allowed else "refused")
