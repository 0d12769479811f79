"""Which conversations have gone quiet with something left to learn from."""

from dataclasses import dataclass

from sqlalchemy import func, select

from agent_core.store.database import Transaction
from agent_core.store.schema.core import conversations, rooms


@dataclass(frozen=True)
class Lesson:
    conversation_id: str
    turns: range
    tries: int
    wanted: bool  # learning is on in its room


def take_due(tx: Transaction, retry_seconds: float, limit: int) -> list[Lesson]:
    """Unless it is finished, each falls due again: after `retry_seconds`, then 4 times that, then 9."""
    columns = (*conversations.c["id", "learned_turns", "turns", "learn_tries"], rooms.c.learning)
    due = select(*columns).join(rooms).where(conversations.c.learn_at <= tx.now)
    due = due.order_by(conversations.c.learn_at).limit(limit)
    taken = [
        Lesson(key, range(start, stop), tries + 1, on) for key, start, stop, tries, on in tx.execute(due)
    ]
    if taken:
        these = conversations.update().where(
            conversations.c.id.in_([lesson.conversation_id for lesson in taken])
        )
        tries = conversations.c.learn_tries + 1
        tx.execute(these.values(learn_at=tx.now + retry_seconds * tries * tries, learn_tries=tries))
    return taken


def next_due(tx: Transaction) -> float | None:
    return tx.execute(select(func.min(conversations.c.learn_at))).scalar()


def finish(tx: Transaction, lesson: Lesson) -> bool:
    """False if another process has done it, or it has been skipped meanwhile."""
    this = conversations.update().where(conversations.c.id == lesson.conversation_id)
    done = this.where(conversations.c.learned_turns == lesson.turns.start)
    if not tx.execute(done.values(learned_turns=lesson.turns.stop, learn_tries=0)).rowcount:
        return False
    tx.execute(this.where(conversations.c.turns == lesson.turns.stop).values(learn_at=None))
    return True


def switch(tx: Transaction, room_id: int, *, on: bool) -> None:
    """Either way, what was said before is not learned from."""
    changing = rooms.update().where(rooms.c.id == room_id, rooms.c.learning != on)
    if tx.execute(changing.values(learning=on)).rowcount:
        skip(tx, room_id)


def skip(tx: Transaction, room_id: int) -> None:
    here = conversations.update().where(conversations.c.room_id == room_id)
    tx.execute(here.values(learned_turns=conversations.c.turns, learn_at=None, learn_tries=0))
