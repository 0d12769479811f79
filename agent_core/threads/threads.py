"""A person's chats on the web and in the embedded client. Each is an address in a private room."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import ColumnElement, Row, func, select

from agent_core.common.signals import Posted
from agent_core.db.database import Transaction
from agent_core.db.gateway_tables import enclosures, entries, threads
from agent_core.db.tables import actions, addresses, conversations, inbox, outbox, rooms, runs
from agent_core.identity.rooms import Address, Room, rename_thread

ThreadOrder = Literal["updated_at", "created_at", "name"]

DELETED_PREFIX = "deleted:"


@dataclass(frozen=True)
class Thread:
    id: int
    person_id: int
    address: Address
    title: str
    labels: dict[str, Any]
    revision: int
    created_at: float
    updated_at: float

    @property
    def name(self) -> str:
        return self.address.thread


_THREADS = select(threads, rooms.c.platform).join(rooms)
_LEADS = (
    select(runs.c.id, runs.c.state).select_from(runs.join(conversations)).where(runs.c.parent_id.is_(None))
)


def create(tx: Transaction, person_id: int, address: Address, title: str, labels: dict[str, Any]) -> Thread:
    row = {"person_id": person_id, "name": address.thread, "room_id": address.room_id, "title": title}
    times = {"created_at": tx.now, "updated_at": tx.now}
    thread_id = tx.insert(threads, labels=labels, revision=0, **row, **times)
    return Thread(thread_id, person_id, address, title, labels, 0, tx.now, tx.now)


def find(tx: Transaction, person_id: int, name: str) -> Thread | None:
    row = tx.execute(_THREADS.where(threads.c.person_id == person_id, threads.c.name == name)).first()
    return _thread(row) if row else None


def of_person(
    tx: Transaction, person_id: int, order: ThreadOrder, *, rising: bool, limit: int | None, offset: int
) -> list[Thread]:
    keys = [key.asc() if rising else key.desc() for key in (threads.c[order], threads.c.id)]
    theirs = _THREADS.where(threads.c.person_id == person_id).order_by(*keys)
    return [_thread(row) for row in tx.execute(theirs.limit(limit).offset(offset))]


def update(tx: Transaction, thread: Thread, **fields: Any) -> Thread:
    tx.execute(threads.update().where(threads.c.id == thread.id).values(**fields))
    return replace(thread, **fields)


def delete(tx: Transaction, thread: Thread) -> None:
    """Its conversations stay on record, but under a name that no later thread can have."""
    rename_thread(tx, thread.address.room_id, thread.name, f"{DELETED_PREFIX}{uuid.uuid4().hex}")
    for table in (enclosures, entries):
        tx.execute(table.delete().where(table.c.thread_id == thread.id))
    tx.execute(threads.delete().where(threads.c.id == thread.id))


def move(tx: Transaction, thread: Thread, room: Room) -> Thread:
    """With its history and its buttons, so that the process which serves that room works it from now on."""
    old, name = thread.address.room_id, thread.name
    tx.execute(addresses.delete().where(addresses.c.room_id == room.id, addresses.c.thread == name))
    for table in (addresses, conversations, outbox):
        tx.execute(
            table.update().where(table.c.room_id == old, table.c.thread == name).values(room_id=room.id)
        )
    shown = tx.execute(select(entries.c.buttons).where(entries.c.thread_id == thread.id)).scalars()
    if ids := [action for buttons in shown for _, action in buttons]:
        tx.execute(actions.update().where(actions.c.id.in_(ids)).values(room_id=room.id))
    tx.execute(threads.update().where(threads.c.id == thread.id).values(room_id=room.id))
    tx.announce(Posted(room.platform, room.id))
    return replace(thread, address=room.at(name))


def newest_run(tx: Transaction, address: Address) -> int:
    """0 if there is none."""
    return tx.execute(_LEADS.with_only_columns(func.max(runs.c.id)).where(_at(address))).scalar() or 0


def run_states(
    tx: Transaction, address: Address, after: int | None = None, also: Collection[int] = ()
) -> dict[int, str]:
    """Of the runs there that have not ended, those newer than `after`, and `also`. Oldest first."""
    wanted: ColumnElement[bool] = runs.c.state != "ended"
    if after is not None:
        wanted = wanted | (runs.c.id > after) | runs.c.id.in_(also)
    return {row.id: row.state for row in tx.execute(_LEADS.where(_at(address), wanted).order_by(runs.c.id))}


def awaits_delivery(tx: Transaction, address: Address) -> bool:
    there = (outbox.c.room_id == address.room_id, outbox.c.thread == address.thread)
    waiting = select(outbox.c.id).where(outbox.c.state == "pending", *there)
    return tx.execute(waiting.limit(1)).first() is not None


def run_for_inbox_key(tx: Transaction, platform: str, key: str) -> int | None:
    """The run that will read a message which has just been taken in."""
    return tx.execute(select(inbox.c.run_id).where(inbox.c.platform == platform, inbox.c.key == key)).scalar()


def _at(address: Address) -> ColumnElement[bool]:
    return (conversations.c.room_id == address.room_id) & (conversations.c.thread == address.thread)


def _thread(row: Row[*tuple[Any, ...]]) -> Thread:
    address = Address(row.room_id, row.name, row.platform, private=True)
    return Thread(
        row.id, row.person_id, address, row.title, row.labels, row.revision, row.created_at, row.updated_at
    )
