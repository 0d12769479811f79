"""The queue of conversations that have gone quiet and have turns left to learn from."""

from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, rooms


@dataclass(frozen=True)
class ExtractionJob:
    """The turns of one conversation that have not been learned from yet."""

    conversation_id: str
    turns: range
    tries: int
    wanted: bool  # learning is on in its room


_DUE = (
    select(*conversations.c["id", "learned_turns", "turns", "learn_tries"], rooms.c.learning)
    .join(rooms)
    .where(conversations.c.learn_at <= bindparam("now"))
    .order_by(conversations.c.learn_at)
    .limit(bindparam("limit"))
)
_UPDATE = conversations.update().where(conversations.c.id == bindparam("conversation"))
_IF_UNLEARNED = _UPDATE.where(conversations.c.learned_turns == bindparam("start"))
_IF_QUIET = _UPDATE.where(conversations.c.turns == bindparam("stop"))


def take_due(tx: Transaction, retry_seconds: float, limit: int) -> list[ExtractionJob]:
    """Take the jobs that are due. An unfinished job is retried after 1, 4, then 9 times `retry_seconds`."""
    due = tx.execute(_DUE, {"now": tx.now, "limit": limit})
    taken = [ExtractionJob(key, range(start, stop), tries + 1, on) for key, start, stop, tries, on in due]
    for job in taken:
        again = {"learn_at": tx.now + retry_seconds * job.tries**2, "learn_tries": job.tries}
        tx.execute(_UPDATE, {"conversation": job.conversation_id, **again})
    return taken


def next_due(tx: Transaction) -> float | None:
    return tx.execute(select(func.min(conversations.c.learn_at))).scalar()


def finish(tx: Transaction, job: ExtractionJob) -> bool:
    """Mark the job's turns as learned. Return False if another process has finished or skipped them."""
    this, start, stop = {"conversation": job.conversation_id}, job.turns.start, job.turns.stop
    if not tx.execute(
        _IF_UNLEARNED, {**this, "start": start, "learned_turns": stop, "learn_tries": 0}
    ).rowcount:
        return False
    tx.execute(_IF_QUIET, {**this, "stop": stop, "learn_at": None})
    return True


def set_learning(tx: Transaction, room_id: int, *, on: bool) -> None:
    """Turn learning on or off in a room. After either change, earlier messages are skipped."""
    changing = rooms.update().where(rooms.c.id == room_id, rooms.c.learning != on)
    if tx.execute(changing.values(learning=on)).rowcount:
        skip(tx, room_id)


def skip(tx: Transaction, room_id: int) -> None:
    """Mark all of a room's turns so far as learned, without learning from them."""
    here = conversations.update().where(conversations.c.room_id == room_id)
    tx.execute(here.values(learned_turns=conversations.c.turns, learn_at=None, learn_tries=0))


def postpone(tx: Transaction, conversation_id: str, until: float | None) -> None:
    """Postpone a job until a time or, with None, until the next run ends. This does not count as a try."""
    tx.execute(conversations.update().filter_by(id=conversation_id).values(learn_at=until, learn_tries=0))
