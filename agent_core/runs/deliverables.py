"""Records each version of the files that the agent sent. Versions count per name and chat address."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, select

from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, deliverables, outbox
from agent_core.identity.rooms import Address
from agent_core.runs.runs import Run


@dataclass(frozen=True)
class Deliverable:
    """One version of a file that was sent to a chat."""

    name: str
    version: int
    snapshot: str
    size: int
    created_at: float


def add(tx: Transaction, run: Run, name: str, snapshot: str, size: int) -> None:
    """Record a sent file as the next version of its name."""
    last = find(tx, run.conversation.address, name)
    row = Deliverable(name, last.version + 1 if last else 1, snapshot, size, tx.now)
    tx.add(deliverables, {**vars(row), "conversation_id": run.conversation.id, "run_id": run.id})


def find(tx: Transaction, address: Address, name: str, version: int | None = None) -> Deliverable | None:
    """Return the given version of a file, or its newest version."""
    query = _select_at(address).where(deliverables.c.name == name)
    row = tx.execute(
        (query if version is None else query.where(deliverables.c.version == version)).limit(1)
    ).first()
    return Deliverable(*row) if row else None


def newest(tx: Transaction, address: Address, limit: int, offset: int = 0) -> list[Deliverable]:
    """Return the newest files, without those that never reached the chat."""
    this = outbox.c.key == deliverables.c.snapshot
    unsent = select(outbox.c.id).where(this, outbox.c.state == "failed", ~outbox.c.uncertain).exists()
    return [
        Deliverable(*row)
        for row in tx.execute(_select_at(address).where(~unsent).limit(limit).offset(offset))
    ]


def version_of(tx: Transaction, address: Address, snapshot: str) -> int | None:
    """Return the version number of a snapshot, or None if it was not sent to this address."""
    row = tx.execute(_select_at(address).where(deliverables.c.snapshot == snapshot)).first()
    return row.version if row else None


def _select_at(address: Address) -> Select[*tuple[Any, ...]]:
    return (
        select(*deliverables.c["name", "version", "snapshot", "size", "created_at"])
        .join(conversations, conversations.c.id == deliverables.c.conversation_id)
        .where(conversations.c.room_id == address.room_id, conversations.c.thread == address.thread)
        .order_by(deliverables.c.id.desc())
    )
