"""Searches the audit trail.

A call leaves several rows with one run and position: asked, its votes, started, and how it ended. A search
folds them into one entry, which has the id and the time of the first.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, FromClause, Row, Select, Text, case, cast, func, or_, select

from agent_core.db.database import Transaction
from agent_core.db.policy_tables import approvals, audit
from agent_core.db.tables import accounts, conversations, people, rooms, runs
from agent_core.identity import people as persons
from agent_core.runs.runs import RunKind, of_kind

ID_RANGE_ROWS = 2_000  # rows
OUTCOMES = (
    *("done", "failed", "refused", "allowed"),
    *("waiting", "approved", "denied", "expired", "withdrawn"),  # it needed approval, and has not started
    *("unfinished", "unknown"),  # it started, and has no end yet, or a crash took that
)


class AuditActor(NamedTuple):
    id: int
    name: str
    account: str  # anybody can take any name


class AuditEntry(NamedTuple):
    id: int
    at: float
    person: AuditActor
    room: str  # as "platform:chat"
    private: bool
    run_id: int | None
    action: str
    arguments: str | None  # None: the reader may not see them
    approvers: list[AuditActor]
    denied_by: AuditActor | None
    outcome: str


@dataclass(frozen=True)
class AuditViewer:
    """Sees what they did or voted on, an admin everything, and anybody in a group only that room.

    Nobody sees the arguments of another person's private chat.
    """

    person_id: int
    admin: bool = False
    group_id: int | None = None  # the room in which the answer will be shown, if others can read it


@dataclass(frozen=True)
class AuditFilter:
    since: float | None = None
    until: float | None = None  # not included
    person: str = ""  # a name, an account or a user id
    room: str = ""  # "platform:chat", or the chat alone
    tool: str = ""  # `*` stands for anything
    outcome: str = ""
    notable: bool | None = None  # False: only the calls that the agent was free to make; True: all others
    ids: range | None = None


def read(
    tx: Transaction,
    reader: AuditViewer | None,
    wanted: AuditFilter,
    *,
    limit: int,
    before: int | None = None,
    after: int | None = None,
) -> list[AuditEntry]:
    """Newest first, or with `after` oldest first. Both are ids. No reader is the machine's owner."""
    query = _entries().where(*_matching(wanted), *_visible(reader))
    if before is not None:
        query = query.where(audit.c.id < before)
    if after is not None:
        query = query.where(audit.c.id > after)
    query = query.order_by(audit.c.id.desc() if after is None else audit.c.id).limit(limit)
    return [_entry(tx, row, reader) for row in tx.execute(query).all()]


def id_ranges(tx: Transaction, before: int | None) -> list[range]:
    """Of ids, the newest first. Together they hold every entry before that one."""
    end = (tx.execute(select(func.max(audit.c.id))).scalar() or 0) + 1
    return [range(stop - ID_RANGE_ROWS, stop) for stop in range(min(end, before or end), 1, -ID_RANGE_ROWS)]


def _is_step(rows: FromClause) -> ColumnElement[bool]:
    """A sandbox's connection carries a call's position too, but is an entry of its own."""
    aside = (rows.c.action == "connect") & rows.c.outcome.in_(("refused", "allowed"))
    return rows.c.position.is_not(None) & ~aside


_STEP = audit.alias("step")


def _steps(column: ColumnElement[Any]) -> Select[Any]:
    """Of the call that the outer row belongs to."""
    same = (_STEP.c.run_id == audit.c.run_id) & (_STEP.c.position == audit.c.position)
    return select(column).where(same, _is_step(_STEP)).correlate(audit)


def _outcome() -> ColumnElement[str]:
    last = _steps(_STEP.c.outcome).order_by(_STEP.c.id.desc()).limit(1).scalar_subquery()
    request = select(approvals.c.state).where(
        approvals.c.run_id == func.coalesce(runs.c.parent_id, runs.c.id),
        approvals.c.caller_id == audit.c.run_id,
        approvals.c.position == audit.c.position,
    )
    state = request.order_by(approvals.c.id.desc()).limit(1).correlate(audit, runs).scalar_subquery()
    unstarted = case(
        (state.in_(("denied", "expired")), state),
        (last == "refused", "refused"),
        else_=case({"pending": "waiting", "granted": "approved"}, value=state, else_="withdrawn"),
    )
    started = _steps(_STEP.c.id).where(_STEP.c.outcome == "started").exists()
    return case(
        (~_is_step(audit), audit.c.outcome),
        ((audit.c.outcome == "asked") & ~started, unstarted),
        else_=func.coalesce(func.nullif(last, "started"), "unfinished"),
    )


def _entries() -> Select[*tuple[Any, ...]]:
    account = select(accounts.c.platform + ":" + accounts.c.user_id).where(
        accounts.c.person_id == audit.c.person_id
    )
    borrows = select(conversations.c.id).where(  # a schedule that was made in private keeps that folder
        conversations.c.id == runs.c.folder, conversations.c.room_id != audit.c.room_id
    )
    follows_another = _steps(_STEP.c.id).where(_STEP.c.id < audit.c.id).exists()
    return (
        select(audit, people.c.name, *rooms.c["platform", "chat", "private"], _outcome().label("ending"))
        .add_columns(account.limit(1).scalar_subquery().label("account"), borrows.exists().label("borrows"))
        .join_from(audit, people, people.c.id == audit.c.person_id)
        .join(rooms, rooms.c.id == audit.c.room_id)
        .outerjoin(runs, runs.c.id == audit.c.run_id)
        .where(~_is_step(audit) | ~follows_another)
    )


def _matching(wanted: AuditFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if wanted.ids is not None:
        found.append(audit.c.id.between(wanted.ids[0], wanted.ids[-1]))
    if wanted.since is not None:
        found.append(audit.c.at >= wanted.since)
    if wanted.until is not None:
        found.append(audit.c.at < wanted.until)
    if wanted.person:
        names = (accounts.c.platform + ":" + accounts.c.user_id, accounts.c.user_id, people.c.name)
        named = select(people.c.id).join(accounts).where(_is_any(wanted.person, *names))
        found.append(audit.c.person_id.in_(named.correlate(None)))
    if wanted.room:
        found.append(_is_any(wanted.room, rooms.c.platform + ":" + rooms.c.chat, rooms.c.chat))
    if wanted.tool:
        pattern = "".join({"*": "%", "%": "!%", "_": "!_", "!": "!!"}.get(c, c) for c in wanted.tool)
        found.append(audit.c.action.ilike(pattern, escape="!"))
    if wanted.outcome:
        found.append(_outcome() == wanted.outcome)
    if wanted.notable is not None:
        free = (audit.c.outcome == "started") & (cast(audit.c.approvers, Text) == "[]")
        routine = (audit.c.outcome == "allowed") | free & (runs.c.id.is_(None) | ~of_kind(RunKind.RUNBOOK))
        # The first test spares most rows a look-up.
        opening = audit.c.position.is_(None) | audit.c.outcome.not_in(("done", "failed"))
        found.append(opening & (~routine if wanted.notable else routine))
    return found


def _is_any(text: str, *columns: ColumnElement[str]) -> ColumnElement[bool]:
    return or_(*(func.lower(column) == func.lower(text) for column in columns))


def _visible(reader: AuditViewer | None) -> list[ColumnElement[bool]]:
    if reader and reader.group_id is not None:
        return [audit.c.room_id == reader.group_id]
    if reader is None or reader.admin:
        return []
    voted = _steps(_STEP.c.id).where(_STEP.c.person_id == reader.person_id).exists()
    return [(audit.c.person_id == reader.person_id) | (audit.c.outcome == "asked") & voted]


def _entry(tx: Transaction, row: Row[*tuple[Any, ...]], reader: AuditViewer | None) -> AuditEntry:
    agreed, denier = _decision(tx, row) if row.outcome == "asked" else (row.approvers, None)
    is_own = reader is None or (row.person_id == reader.person_id and reader.group_id is None)
    hidden = (row.private or row.borrows) and not is_own
    return AuditEntry(
        id=row.id,
        at=row.at,
        person=AuditActor(row.person_id, row.name, row.account),
        room=f"{row.platform}:{row.chat}",
        private=row.private,
        run_id=row.run_id,
        action=row.action,
        arguments=None if hidden else row.arguments,
        approvers=[_who(tx, person_id) for person_id in agreed],
        denied_by=_who(tx, denier) if denier else None,
        outcome=row.ending,
    )


def _decision(tx: Transaction, asked: Row[*tuple[Any, ...]]) -> tuple[list[int], int | None]:
    """Those on whose word it started, or else who has agreed so far; and who denied it."""
    steps = select(audit).where(audit.c.run_id == asked.run_id, audit.c.position == asked.position)
    agreed, denier = [], None
    for step in tx.execute(steps.order_by(audit.c.id)).all():
        if step.outcome == "started":
            return step.approvers, None
        if step.outcome == "denied":
            denier = step.person_id
        elif step.outcome in ("approved", "server") and step.person_id not in agreed:
            agreed.append(step.person_id)
    return agreed, denier


def _who(tx: Transaction, person_id: int) -> AuditActor:
    person = persons.get(tx, person_id)
    return AuditActor(person.id, person.name, ":".join(person.account))
