"""Who may write a conversation. Each taking of a lease raises its epoch, which shuts out the last holder."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agent_core.common.file_locks import Owner
from agent_core.common.messages import Cut
from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, runs

SECONDS = 30.0
QUIET_SECONDS = 30.0  # after a run, until the conversation is learned from


class Halt(Exception):
    """The run goes no further for now. No tool or sub-agent may take this for a failure of its own."""


class AwaitsApproval(Halt):
    """A call of the run's cannot be made until somebody agrees to it."""


class LeaseLost(Halt):
    """Another process works this conversation now."""


class Stopped(Halt):
    """Somebody said /stop."""


@dataclass(frozen=True)
class Lease:
    epoch: int
    turns: int
    cut: Cut
    abandoned: bool  # its last holder never gave it back


_HOLDER = select(conversations).where(conversations.c.id == bindparam("conversation"))
_UPDATE = conversations.update().where(conversations.c.id == bindparam("conversation"))
_STANDING = (
    select(conversations.c.lease_epoch, runs.c.stop_asked, runs.c.state)
    .select_from(runs.join(conversations))
    .where(runs.c.id == bindparam("run"))
)


def take(tx: Transaction, conversation_id: str, owner: Owner) -> Lease | None:
    row = tx.execute(_HOLDER, {"conversation": conversation_id}).one()
    held = row.lease_owner not in (None, owner.name) and not _has_lapsed(tx, row.lease_expires_at)
    if held and not owner.sees_dead(row.lease_owner):
        return None
    lease = Lease(row.lease_epoch + 1, row.turns, Cut.read(row.cut), abandoned=row.lease_owner is not None)
    values = {"lease_owner": owner.name, "lease_expires_at": tx.now + SECONDS, "lease_epoch": lease.epoch}
    tx.execute(_UPDATE, {"conversation": conversation_id, "used_at": tx.now, "learn_at": None, **values})
    return lease


def _has_lapsed(tx: Transaction, expires_at: float) -> bool:
    """Nobody can renew while the server is away, so holders get some time after its return."""
    return not expires_at or (expires_at <= tx.now and tx.connected_for > SECONDS / 3)


def check(tx: Transaction, run_id: int, lease: Lease, *, stopping: bool = False) -> None:
    """Comes before every write of a run."""
    row = tx.execute(_STANDING, {"run": run_id}).one()
    if row.lease_epoch != lease.epoch or row.state != "running":
        raise LeaseLost
    if row.stop_asked and not stopping:
        raise Stopped


def renew(tx: Transaction, conversation_ids: Collection[str], owner: Owner) -> set[str]:
    """Returns those that are still ours."""
    ours = conversations.c.id.in_(conversation_ids) & (conversations.c.lease_owner == owner.name)
    renewal = conversations.update().where(ours).values(lease_expires_at=tx.now + SECONDS)
    return set(tx.execute(renewal.returning(conversations.c.id)).scalars())


def extend(tx: Transaction, conversation_id: str) -> None:
    tx.execute(_UPDATE, {"conversation": conversation_id, "lease_expires_at": tx.now + SECONDS})


def give_back(tx: Transaction, conversation_id: str, lease: Lease) -> None:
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
            "learn_at": tx.now + QUIET_SECONDS,
            "used_at": tx.now,
        },
    )


def release_all(tx: Transaction, owner: Owner) -> None:
    """At shutdown. The runs stay as they are, for the next process to resume."""
    tx.execute(
        conversations.update().where(conversations.c.lease_owner == owner.name).values(lease_owner=None)
    )
