"""Stores each incoming message from when it is accepted until its run reads it, and detects duplicates."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select

from agent_core.common.messages import InputPart
from agent_core.common.signals import Runnable
from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, inbox, runs

FetchSpec = dict[str, Any]  # what has yet to be fetched from the platform; opaque here


@dataclass(frozen=True)
class UnreadPart:
    """A part of a request that its run has not read yet."""

    part: InputPart
    fetching: bool
    hold_until: float


@dataclass(frozen=True)
class PendingFetch:
    """A message whose files are still on the platform."""

    inbox_id: int
    platform: str
    conversation_id: str
    wanted: FetchSpec


_SEEN = select(inbox.c.id).where(inbox.c.platform == bindparam("platform"), inbox.c.key == bindparam("key"))
_UNREAD = (
    select(inbox.c.piece, inbox.c.wanted, inbox.c.hold_until)
    .where(inbox.c.run_id == bindparam("run"))
    .order_by(inbox.c.id)
)
_CLEAR = (
    inbox.update()
    .where(inbox.c.run_id == bindparam("run"))
    .values(run_id=None, piece=None, wanted=None, hold_until=None)
)


def seen(tx: Transaction, platform: str, key: str) -> bool:
    """Return whether this message was accepted before."""
    return tx.execute(_SEEN, {"platform": platform, "key": key}).first() is not None


def mark_seen(tx: Transaction, platform: str, key: str) -> None:
    """Remember a message that needs no run, such as a command, so that a duplicate is ignored."""
    tx.add(inbox, {"platform": platform, "key": key, "received_at": tx.now})


def add(
    tx: Transaction,
    platform: str,
    key: str,
    run_id: int,
    piece: InputPart,
    wanted: FetchSpec | None,
    hold: float,
) -> int:
    """Store a message for a run. For `hold` seconds, the run waits for a further part."""
    return tx.insert(
        inbox,
        platform=platform,
        key=key,
        received_at=tx.now,
        run_id=run_id,
        piece=vars(piece),
        wanted=wanted,
        hold_until=tx.now + hold if hold else 0,
    )


def unread(tx: Transaction, run_id: int) -> list[UnreadPart]:
    rows = tx.execute(_UNREAD, {"run": run_id})
    return [UnreadPart(InputPart(**row.piece), row.wanted is not None, row.hold_until) for row in rows]


def is_incomplete(tx: Transaction, parts: list[UnreadPart]) -> bool:
    """Return whether a file is still being fetched, or another part is expected."""
    return any(part.fetching for part in parts) or (bool(parts) and parts[-1].hold_until > tx.now)


def clear(tx: Transaction, run_id: int) -> None:
    """Remove a run's unread content. The rows stay, so that duplicates are still detected."""
    tx.execute(_CLEAR, {"run": run_id})


def move_to_run(tx: Transaction, old_run_id: int, new_run_id: int) -> None:
    """Give one run's unread messages to another run."""
    tx.execute(inbox.update().where(inbox.c.run_id == old_run_id).values(run_id=new_run_id))


def pending_fetches(tx: Transaction, platforms: Collection[str]) -> list[PendingFetch]:
    rows = tx.execute(
        select(inbox.c.id, inbox.c.platform, conversations.c.id, inbox.c.wanted)
        .select_from(inbox.join(runs).join(conversations))
        .where(runs.c.state.in_(("queued", "running")))
        .where(inbox.c.wanted.is_not(None), inbox.c.platform.in_(platforms))
    )
    return [PendingFetch(*row) for row in rows]


def run_of(tx: Transaction, fetch: PendingFetch) -> int | None:
    """Return the id of the run that waits for these files, or None if it was stopped."""
    return tx.execute(select(inbox.c.run_id).where(inbox.c.id == fetch.inbox_id)).scalar()


def complete_fetch(tx: Transaction, fetch: PendingFetch, found: InputPart) -> int | None:
    """Add the fetched files to their message. Return its run's id, or None if that run was stopped."""
    # Pruning goes by this, and the files are there even if no run ever starts.
    tx.execute(
        conversations.update().where(conversations.c.id == fetch.conversation_id).values(used_at=tx.now)
    )
    row = tx.execute(select(inbox.c.run_id, inbox.c.piece).where(inbox.c.id == fetch.inbox_id)).one()
    if row.run_id is None:
        return None
    text = "\n".join(filter(None, (row.piece["text"], found.text)))
    piece = {**row.piece, "text": text, "notes": row.piece["notes"] + found.notes, "images": found.images}
    tx.execute(inbox.update().where(inbox.c.id == fetch.inbox_id).values(piece=piece, wanted=None))
    tx.announce(Runnable(fetch.platform, fetch.conversation_id))
    return int(row.run_id)
