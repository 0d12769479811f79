"""Which conversations have gone quiet with something left to learn from."""

from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, rooms


@dataclass(frozen=True)
class ExtractionJob:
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
    """Unless it is finished, each falls due again: after `retry_seconds`, then 4 times that, then 9."""
    due = tx.execute(_DUE, {"now": tx.now, "limit": limit})
    taken = [ExtractionJob(key, range(start, stop), tries + 1, on) for key, start, stop, tries, on in due]
    for lesson in taken:
        again = {"learn_at": tx.now + retry_seconds * lesson.tries**2, "learn_tries": lesson.tries}
        tx.execute(_UPDATE, {"conversation": lesson.conversation_id, **again})
    return taken


def next_due(tx: Transaction) -> float | None:
    return tx.execute(select(func.min(conversations.c.learn_at))).scalar()


def finish(tx: Transaction, lesson: ExtractionJob) -> bool:
    """False if another process has done it, or it has been skipped meanwhile."""
    this, start, stop = {"conversation": lesson.conversation_id}, lesson.turns.start, lesson.turns.stop
    if not tx.execute(
        _IF_UNLEARNED, {**this, "start": start, "learned_turns": stop, "learn_tries": 0}
    ).rowcount:
        return False
    tx.execute(_IF_QUIET, {**this, "stop": stop, "learn_at": None})
    return True


def set_learning(tx: Transaction, room_id: int, *, on: bool) -> None:
    """Either way, what was said before is not learned from."""
    changing = rooms.update().where(rooms.c.id == room_id, rooms.c.learning != on)
    if tx.execute(changing.values(learning=on)).rowcount:
        skip(tx, room_id)


def skip(tx: Transaction, room_id: int) -> None:
    here = conversations.update().where(conversations.c.room_id == room_id)
    tx.execute(here.values(learned_turns=conversations.c.turns, learn_at=None, learn_tries=0))


def postpone_learning(tx: Transaction, conversation_id: str, until: float | None) -> None:
    """None: until its next run has ended. Waiting for a budget does not count as a try."""
    tx.execute(conversations.update().filter_by(id=conversation_id).values(learn_at=until, learn_tries=0))
