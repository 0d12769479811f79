"""Whether the whole bot is read-only."""

from sqlalchemy import select

from agent_core.db.database import Transaction
from agent_core.db.policy_tables import freezes

_WHO = select(freezes.c.person_id)


def frozen_by(tx: Transaction) -> int | None:
    return tx.execute(_WHO).scalar()


def is_on(tx: Transaction) -> bool:
    return frozen_by(tx) is not None


def turn_on(tx: Transaction, person_id: int) -> None:
    turn_off(tx)
    tx.add(freezes, {"person_id": person_id})


def turn_off(tx: Transaction) -> None:
    tx.execute(freezes.delete())
