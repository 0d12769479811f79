"""Database queries for alerts and for the chat that each hook posts to."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, func, select

from agent_core.db.database import Transaction
from agent_core.db.tables import events, runs
from agent_core.features.alerts.tables import alerts, hooks
from agent_core.identity import rooms
from agent_core.runs.runs import RunKind, of_kind

AlertStatus = Literal["firing", "resolved", "lapsed"]

# The minimum. Some senders never repeat an alert, and some never resolve one.
UNRESOLVED_RETENTION_SECONDS = 90 * 86_400


@dataclass(frozen=True)
class Alert:
    """One firing of an alert. tables.py explains the fields."""

    id: int
    hook: str
    status: AlertStatus
    title: str
    summary: str
    labels: str
    link: str
    starts_at: float | None
    created_at: float
    heard_at: float
    changed_at: float
    changes: int
    due_at: float | None
    told: str
    told_at: float
    folded: bool
    room_id: int | None
    threaded: bool
    unsent: str | None
    message_id: str
    chat: str
    granted_at: float | None


@dataclass(frozen=True)
class HookDestination:
    """The room that a hook posts to, and the state of its rate limit."""

    room: rooms.Room
    rested_at: float
    digest_at: float


_ALERTS = select(*(alerts.c[field.name] for field in fields(Alert)))
_LATEST = (
    _ALERTS.where(alerts.c.hook == bindparam("hook"), alerts.c.fingerprint == bindparam("fingerprint"))
    .order_by(alerts.c.id.desc())
    .limit(1)
)
_UPDATE = alerts.update().where(alerts.c.id == bindparam("alert"))


def add(tx: Transaction, **values: object) -> None:
    tx.add(alerts, {**values, **dict.fromkeys(("created_at", "heard_at", "changed_at", "due_at"), tx.now)})


def update(tx: Transaction, alert_id: int, **values: object) -> None:
    tx.execute(_UPDATE, {"alert": alert_id, **values})


def latest(tx: Transaction, hook: str, fingerprint: str) -> Alert | None:
    """Return the newest firing that has this fingerprint."""
    row = tx.execute(_LATEST, {"hook": hook, "fingerprint": fingerprint}).first()
    return Alert(*row) if row else None


def get(tx: Transaction, alert_id: int) -> Alert | None:
    return next(iter(_where(tx, alerts.c.id == alert_id)), None)


def in_room(tx: Transaction, room_id: int, alert_id: int) -> Alert | None:
    """Return the alert with this id, if it was posted in this room."""
    return next(iter(_where(tx, alerts.c.room_id == room_id, alerts.c.id == alert_id)), None)


def firing_in(tx: Transaction, room_id: int, limit: int) -> list[Alert]:
    """Return the room's firing alerts, newest first."""
    firing = _ALERTS.where(alerts.c.room_id == room_id, alerts.c.status == "firing")
    return [Alert(*row) for row in tx.execute(firing.order_by(alerts.c.id.desc()).limit(limit))]


def payload(tx: Transaction, alert_id: int) -> str:
    return str(tx.execute(select(alerts.c.payload).where(alerts.c.id == alert_id)).scalar_one())


def due(tx: Transaction, hook: str, limit: int, *, folded: bool) -> list[Alert]:
    """Return the alerts that are due to be posted: in a digest if `folded`, otherwise one by one."""
    return _where(
        tx, alerts.c.hook == hook, alerts.c.due_at <= tx.now, alerts.c.folded == folded, limit=limit
    )


def next_due(tx: Transaction, hook: str, *, folded: bool) -> float | None:
    """Return the earliest time at which one of the hook's alerts is due."""
    due_times = select(alerts.c.due_at).where(
        alerts.c.hook == hook, alerts.c.due_at.is_not(None), alerts.c.folded == folded
    )
    return tx.execute(due_times.order_by(alerts.c.due_at).limit(1)).scalar()


def move_to_digest(tx: Transaction, ids: Collection[int], room_id: int) -> None:
    if ids:
        tx.execute(alerts.update().where(alerts.c.id.in_(ids)).values(folded=True, room_id=room_id))


def mark_notified(tx: Transaction, ids: Collection[int]) -> None:
    told = {"due_at": None, "told": alerts.c.status, "told_at": tx.now}
    tx.execute(alerts.update().where(alerts.c.id.in_(ids)).values(told))


def unsent(tx: Transaction, hook: str) -> list[Alert]:
    """Return the alerts whose first message is still in the outbox."""
    found = tx.execute(_ALERTS.where(alerts.c.unsent > ""))  # this comparison can use the index
    return [Alert(*row) for row in found if row.hook == hook]


def waiting(tx: Transaction, hook: str) -> list[Alert]:
    """Return the alerts that wait for an investigation, oldest first."""
    return [alert for alert in _where(tx, alerts.c.waiting) if alert.hook == hook]


def granted_since(tx: Transaction, hook: str, since: float) -> int:
    """Count the investigations that the hook has been granted since a time."""
    counted = select(func.count()).where(alerts.c.hook == hook, alerts.c.granted_at > since)
    return int(tx.execute(counted).scalar_one())


def investigations(tx: Transaction, speaker_id: int) -> dict[int, float | None]:
    """Map each unfinished investigation's run to when it last started, or to None if it is not running."""
    started = select(func.max(events.c.at)).where(events.c.run_id == runs.c.id, events.c.kind == "started")
    found = select(runs.c.id, runs.c.state, started.scalar_subquery()).where(
        runs.c.state.in_(("queued", "running", "postponed")),
        of_kind(RunKind.ALERT),
        runs.c.speaker_id == speaker_id,
    )
    return {run_id: at if state == "running" else None for run_id, state, at in tx.execute(found)}


def hook_destination(
    tx: Transaction, hook: str, platform: str, chat: str, *, private: bool
) -> HookDestination:
    """Return the hook's destination. Its room is stored, to follow a chat that gets a new id."""
    row, configured = tx.execute(select(hooks).where(hooks.c.name == hook)).first(), f"{platform}:{chat}"
    if row and row.configured == configured:
        return HookDestination(rooms.get(tx, row.room_id), row.rested_at, row.digest_at)
    room_id = rooms.get_or_create(tx, platform, chat, private=private).id
    tx.execute(hooks.delete().where(hooks.c.name == hook))
    tx.add(hooks, {"name": hook, "configured": configured, "room_id": room_id})
    return HookDestination(rooms.get(tx, room_id), 0, 0)


def update_hook_destination(tx: Transaction, hook: str, **values: object) -> None:
    tx.execute(hooks.update().where(hooks.c.name == hook).values(values))


def move_to_room(tx: Transaction, old_room_id: int, new_room_id: int) -> None:
    """Point hooks and alerts at the new room of a chat that has moved."""
    for table in (hooks, alerts):
        tx.execute(table.update().where(table.c.room_id == old_room_id).values(room_id=new_room_id))


def drop_old(tx: Transaction, seconds: float) -> None:
    """Delete alerts that have not been reported for `seconds`. Unresolved ones are kept longer."""
    silent_seconds = tx.now - alerts.c.heard_at
    finished = (alerts.c.status != "firing") & alerts.c.due_at.is_(None)
    tx.execute(
        alerts.delete().where(
            silent_seconds > seconds, finished | (silent_seconds > UNRESOLVED_RETENTION_SECONDS)
        )
    )


def _where(tx: Transaction, *conditions: ColumnElement[Any], limit: int | None = None) -> list[Alert]:
    return [Alert(*row) for row in tx.execute(_ALERTS.where(*conditions).order_by(alerts.c.id).limit(limit))]
