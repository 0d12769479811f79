"""What has been done, for people to look back on: runs, their calls, and what each day used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, func, literal, select

from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, journal, messages, people, rooms, runs, usage
from agent_core.runs.usage import UsageTotal

MAX_PREVIEW_CHARS = 200


@dataclass(frozen=True)
class RunSummary:
    id: int
    kind: str
    state: str
    outcome: str | None
    created_at: float
    started_at: float | None
    ended_at: float | None
    person_id: int
    name: str
    platform: str
    chat: str
    thread: str
    text: str | None  # the start of its request, once it has read that
    tokens: int | None


class CallTiming(NamedTuple):
    started_at: float
    finished_at: float | None


_REQUEST = select(func.substr(messages.c.text, 1, MAX_PREVIEW_CHARS)).where(
    messages.c.run_id == runs.c.id, messages.c.position == 0, messages.c.role == "user", ~runs.c.hidden
)
_TOKENS = select(func.sum(usage.c.input_tokens + usage.c.output_tokens)).where(usage.c.run_id == runs.c.id)
_SUMMARIES = (
    select(
        *runs.c["id", "kind", "state", "outcome", "created_at", "started_at", "ended_at", "speaker_id"],
        people.c.name,
        *rooms.c["platform", "chat"],
        conversations.c.thread,
        _REQUEST.scalar_subquery(),
        _TOKENS.scalar_subquery(),
    )
    .select_from(runs.join(conversations).join(rooms).join(people))
    .where(runs.c.parent_id.is_(None))
    .order_by(runs.c.id.desc())
)


def newest(
    tx: Transaction, person_id: int, *, groups_too: bool, limit: int, before: int | None = None
) -> list[RunSummary]:
    """That person's own, and perhaps everybody's in groups."""
    own = runs.c.speaker_id == person_id
    wanted = _SUMMARIES.where(own | ~rooms.c.private if groups_too else own)
    rows = tx.execute((wanted.where(runs.c.id < before) if before else wanted).limit(limit))
    return [RunSummary(*row) for row in rows]


def children(tx: Transaction, run_id: int) -> dict[int, str]:
    """Each sub-agent's kind."""
    conversation = select(runs.c.conversation_id).where(runs.c.id == run_id)
    near = runs.c.conversation_id == tx.execute(conversation).scalar()  # parents have no index
    return {row.id: row.kind for row in tx.execute(select(runs).where(near, runs.c.parent_id == run_id))}


def timings(tx: Transaction, run_id: int) -> dict[int, CallTiming]:
    """By position. A call that was refused has none."""
    rows = tx.execute(select(journal).where(journal.c.run_id == run_id))
    return {row.position: CallTiming(row.started_at, row.finished_at) for row in rows}


def count_by_state(tx: Transaction, person_id: int | None) -> dict[str, int]:
    """How many runs are in each state but the last."""
    counts = dict.fromkeys(("queued", "running", "waiting"), 0)
    whose = [runs.c.speaker_id == person_id] if person_id else []
    wanted = select(runs.c.state, func.count()).where(runs.c.state.in_(list(counts)), *whose)
    rows = tx.execute(wanted.where(runs.c.parent_id.is_(None)).group_by(runs.c.state))
    return counts | {row[0]: row[1] for row in rows}


def history_run_ids(tx: Transaction, conversation_id: str, limit: int) -> list[int]:
    """The newest runs that are in its history or have yet to end, in the order of the history."""
    wanted = select(runs.c.id, runs.c.turn).where(
        runs.c.conversation_id == conversation_id,
        runs.c.parent_id.is_(None),
        runs.c.turn.is_not(None) | (runs.c.state != "ended"),
    )
    rows = tx.execute(wanted.order_by(runs.c.id.desc()).limit(limit)).all()
    return [row.id for row in sorted(rows, key=lambda row: (row.turn is None, row.turn or 0, row.id))]


def message_times(tx: Transaction, run_id: int) -> list[float]:
    """When each of its messages was stored."""
    times = select(messages.c.created_at).where(messages.c.run_id == run_id)
    return list(tx.execute(times.order_by(messages.c.position)).scalars())


def usage_by_period(tx: Transaction, starts: Sequence[float], person_id: int | None) -> list[UsageTotal]:
    """For each of these rising times, what was used from then until the next."""
    whose: list[ColumnElement[bool]] = [usage.c.person_id == person_id] if person_id else []
    period = case(*reversed([(usage.c.at >= start, literal(n)) for n, start in enumerate(starts)]))
    calls = select(usage, period.label("period")).where(usage.c.at >= starts[0], *whose).subquery()
    sums = (func.sum(column) for column in calls.c["input_tokens", "cached_tokens", "output_tokens", "cost"])
    keys, totals = calls.c["period", "currency"], [UsageTotal() for _ in starts]
    for number, currency, count, read, cached, written, cost in tx.execute(
        select(*keys, func.count(), *sums).group_by(*keys)
    ):
        total = totals[number]
        total.calls += count
        total.input_tokens += int(read)
        total.cached_tokens += int(cached)
        total.output_tokens += int(written)
        if cost is None:
            total.unpriced_calls += count
        else:
            total.costs[currency] = cost
    return totals
