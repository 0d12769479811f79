"""Each file as it was when the agent sent it. Versions are counted by name, within an address."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, select

from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, deliverables, outbox
from agent_core.identity.rooms import Address
from agent_core.runs.runs import Run


@dataclass(frozen=True)
class Deliverable:
    name: str
    version: int
    snapshot: str
    size: int
    created_at: float


def add(tx: Transaction, run: Run, name: str, snapshot: str, size: int) -> None:
    last = find(tx, run.conversation.address, name)
    row = Deliverable(name, last.version + 1 if last else 1, snapshot, size, tx.now)
    tx.add(deliverables, {**vars(row), "conversation_id": run.conversation.id, "run_id": run.id})


def find(tx: Transaction, address: Address, name: str, version: int | None = None) -> Deliverable | None:
    """The newest, unless a version is given."""
    wanted = _at(address).where(deliverables.c.name == name)
    row = tx.execute(
        (wanted if version is None else wanted.where(deliverables.c.version == version)).limit(1)
    ).first()
    return Deliverable(*row) if row else None


def newest(tx: Transaction, address: Address, limit: int, offset: int = 0) -> list[Deliverable]:
    """Without those that never reached the chat."""
    this = outbox.c.key == deliverables.c.snapshot
    unsent = select(outbox.c.id).where(this, outbox.c.state == "failed", ~outbox.c.uncertain).exists()
    return [Deliverable(*row) for row in tx.execute(_at(address).where(~unsent).limit(limit).offset(offset))]


def version_of(tx: Transaction, address: Address, snapshot: str) -> int | None:
    row = tx.execute(_at(address).where(deliverables.c.snapshot == snapshot)).first()
    return row.version if row else None


def _at(address: Address) -> Select[*tuple[Any, ...]]:
    return (
        select(*deliverables.c["name", "version", "snapshot", "size", "created_at"])
        .join(conversations, conversations.c.id == deliverables.c.conversation_id)
        .where(conversations.c.room_id == address.room_id, conversations.c.thread == address.thread)
        .order_by(deliverables.c.id.desc())
    )
