"""Which tool calls were begun and which finished, and the audit trail, to which rows are only added."""

from typing import Literal

from sqlalchemy import select

from agent_core.messages import Call, Message
from agent_core.store import history
from agent_core.store.database import Transaction
from agent_core.store.runs import Run
from agent_core.store.schema import audit, journal

AUDITED_CHARS = 2_000  # the whole arguments are in the run's messages

CallOutcome = Literal["done", "failed", "refused", "unknown"]


def was_started(tx: Transaction, run_id: int, position: int) -> bool:
    this = (journal.c.run_id == run_id) & (journal.c.position == position)
    return tx.execute(select(journal.c.tool).where(this)).first() is not None


def start(tx: Transaction, run: Run, position: int, call: Call) -> None:
    tx.execute(
        journal.insert(), {"run_id": run.id, "position": position, "tool": call.name, "started_at": tx.now}
    )
    _audit(tx, run, position, call.name, call.arguments, "started")


def finish(
    tx: Transaction, run: Run, position: int, call: Call, result: Message, outcome: CallOutcome
) -> None:
    this = (journal.c.run_id == run.id) & (journal.c.position == position)
    started = tx.execute(journal.update().where(this).values(finished_at=tx.now)).rowcount
    history.append(tx, run.id, result)
    _audit(tx, run, position, call.name, "" if started else call.arguments, outcome)


def connected(tx: Transaction, run: Run, position: int, target: str, *, allowed: bool) -> None:
    """A connection that the command at `position` asked for."""
    _audit(tx, run, position, "connect", target, "allowed" if allowed else "refused")


def _audit(tx: Transaction, run: Run, position: int, action: str, arguments: str, outcome: str) -> None:
    tx.insert(
        audit.insert(),
        at=tx.now,
        person_id=run.speaker.id,
        room_id=run.conversation.address.room_id,
        run_id=run.id,
        position=position,
        action=action,
        arguments=arguments[:AUDITED_CHARS],
        outcome=outcome,
    )
