"""Who may write a conversation. Each taking of a lease raises its epoch, which shuts out the last holder."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agent_core.common.file_locks import LeaseOwner
from agent_core.common.messages import CompactionState
from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, runs

LEASE_SECONDS = 30.0
LEARNING_DELAY_SECONDS = 30.0  # after a run, until the conversation is learned from


class RunInterrupt(Exception):
    """The run goes no further for now. No tool or sub-agent may take this for a failure of its own."""


class AwaitsApproval(RunInterrupt):
    """A call of the run's cannot be made until somebody agrees to it."""


class LeaseLost(RunInterrupt):
    """Another process works this conversation now."""


class RunStopped(RunInterrupt):
    """Somebody said /stop."""


@dataclass(frozen=True)
class Lease:
    epoch: int
    turns: int
    cut: CompactionState
    abandoned: bool  # its last holder never gave it back


_HOLDER = select(conversations).where(conversations.c.id == bindparam("conversation"))
_UPDATE = conversations.update().where(conversations.c.id == bindparam("conversation"))
_STANDING = (
    select(conversations.c.lease_epoch, runs.c.stop_asked, runs.c.state)
    .select_from(runs.join(conversations))
    .where(runs.c.id == bindparam("run"))
)


def take(tx: Transaction, conversation_id: str, owner: LeaseOwner) -> Lease | None:
    row = tx.execute(_HOLDER, {"conversation": conversation_id}).one()
    held = row.lease_owner not in (None, owner.name) and not _has_lapsed(tx, row.lease_expires_at)
    if held and not owner.sees_dead(row.lease_owner):
        return None
    lease = Lease(
        row.lease_epoch + 1, row.turns, CompactionState.read(row.cut), abandoned=row.lease_owner is not None
    )
    values = {
        "lease_owner": owner.name,
        "lease_expires_at": tx.now + LEASE_SECONDS,
        "lease_epoch": lease.epoch,
    }
    tx.execute(_UPDATE, {"conversation": conversation_id, "used_at": tx.now, "learn_at": None, **values})
    return lease


def _has_lapsed(tx: Transaction, expires_at: float) -> bool:
    """Nobody can renew while the server is away, so holders get some time after its return."""
    return not expires_at or (expires_at <= tx.now and tx.connected_for > LEASE_SECONDS / 3)


def check(tx: Transaction, run_id: int, lease: Lease, *, stopping: bool = False) -> None:
    """Comes before every write of a run."""
    row = tx.execute(_STANDING, {"run": run_id}).one()
    if row.lease_epoch != lease.epoch or row.state != "running":
        raise LeaseLost
    if row.stop_asked and not stopping:
        raise RunStopped


def renew(tx: Transaction, conversation_ids: Collection[str], owner: LeaseOwner) -> set[str]:
    """Returns those that are still ours."""
    ours = conversations.c.id.in_(conversation_ids) & (conversations.c.lease_owner == owner.name)
    renewal = conversations.update().where(ours).values(lease_expires_at=tx.now + LEASE_SECONDS)
    return set(tx.execute(renewal.returning(conversations.c.id)).scalars())


def extend(tx: Transaction, conversation_id: str) -> None:
    tx.execute(_UPDATE, {"conversation": conversation_id, "lease_expires_at": tx.now + LEASE_SECONDS})


def release_unfinished(tx: Transaction, conversation_id: str, lease: Lease) -> None:
    """Its run stays as it is, and is resumed without counting as a crash."""
    ours = _UPDATE.where(conversations.c.lease_epoch == lease.epoch)
    tx.execute(ours, {"conversation": conversation_id, "lease_owner": None})


def expire_all(tx: Transaction, owner_name: str) -> None:
    """Those of a dead owner. They stay in its name, so that whoever takes one counts the crash."""
    tx.execute(
        conversations.update().where(conversations.c.lease_owner == owner_name).values(lease_expires_at=0)
    )


def release(tx: Transaction, conversation_id: str, turns: int) -> None:
    tx.execute(
        _UPDATE,
        {
            "conversation": conversation_id,
            "lease_owner": None,
            "turns": turns,
            "learn_at": tx.now + LEARNING_DELAY_SECONDS,
            "used_at": tx.now,
        },
    )


def release_all(tx: Transaction, owner: LeaseOwner) -> None:
    """At shutdown. The runs stay as they are, for the next process to resume."""
    tx.execute(
        conversations.update().where(conversations.c.lease_owner == owner.name).values(lease_owner=None)
    )
