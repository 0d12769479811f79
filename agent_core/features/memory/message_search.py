"""What people and the agent said, as memory reads it: for search, and to learn from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agent_core.db import full_text
from agent_core.db.database import Transaction
from agent_core.db.tables import conversations, messages, people, rooms, runs
from agent_core.features.memory import scopes
from agent_core.features.memory.tables import forgotten
from agent_core.identity.rooms import Address
from agent_core.runs.runs import RunKind

INDEX_BATCH_MESSAGES = 500


@dataclass(frozen=True)
class SearchedMessage:
    id: int
    run_id: int
    speaker_id: int | None  # None for the agent
    speaker: str | None
    text: str
    at: float


_SPEAKS = (messages.c.role == "assistant") | (messages.c.role == "user") & (runs.c.kind != RunKind.ALERT)
_SPOKEN = _SPEAKS & (messages.c.text != "") & runs.c.parent_id.is_(None)
_LINES = (
    select(*messages.c["id", "run_id", "speaker_id"], people.c.name, *messages.c["text", "created_at"])
    .select_from(messages.join(runs).outerjoin(people, people.c.id == messages.c.speaker_id))
    .where(_SPOKEN, ~runs.c.hidden)
)
_BY_PEOPLE = (
    _LINES.where(messages.c.role == "user", runs.c.kind == RunKind.REQUEST, runs.c.role != "viewer")
    .where(runs.c.conversation_id == bindparam("conversation"))
    .where(runs.c.turn.between(bindparam("first"), bindparam("last")))
    .order_by(messages.c.id)
)


def index_next_batch(tx: Transaction) -> bool:
    """Indexing is kept off the reply path, and catches up here. Returns whether more is left."""
    new = (
        select(*messages.c["id", "text"], runs.c.speaker_id, rooms.c.id, *rooms.c["platform", "private"])
        .select_from(messages.join(runs).join(conversations).join(rooms))
        .where(messages.c.id > full_text.last_indexed_id(tx, "search_messages"), _SPOKEN)
    )
    rows = tx.execute(new.order_by(messages.c.id).limit(INDEX_BATCH_MESSAGES)).all()
    texts = [
        (message_id, scopes.own_scope(Address(room_id, "", platform, private), speaker_id), text)
        for message_id, text, speaker_id, room_id, platform, private in rows
    ]
    full_text.add_all(tx, "search_messages", texts)
    return len(rows) == INDEX_BATCH_MESSAGES


def find(tx: Transaction, within: Sequence[str], query: str, limit: int) -> list[SearchedMessage]:
    """Best first."""
    index_next_batch(tx)
    ids = full_text.find(tx, "search_messages", within, query, 5 * limit)  # some may be hidden
    found = {row.id: SearchedMessage(*row) for row in tx.execute(_LINES.where(messages.c.id.in_(ids)))}
    return [found[message_id] for message_id in ids if message_id in found][:limit]


def every_scope(tx: Transaction) -> list[str]:
    """Only to hide what repeats a fact of the team's, never to show anything."""
    places = select(*rooms.c["id", "platform", "private"], runs.c.speaker_id).distinct()
    rows = tx.execute(places.select_from(runs.join(conversations).join(rooms)))
    return sorted(
        {scopes.own_scope(Address(room, "", platform, private), who) for room, platform, private, who in rows}
    )


def user_messages(tx: Transaction, conversation_id: str, turns: range) -> list[SearchedMessage]:
    """Their own words alone: no quote, file, tool result or scheduled prompt, and nothing from a viewer."""
    there = {"conversation": conversation_id, "first": turns.start, "last": turns.stop - 1}
    return [SearchedMessage(*row) for row in tx.execute(_BY_PEOPLE, there)]


def hide(tx: Transaction, run_ids: Collection[int]) -> None:
    tx.execute(runs.update().where(runs.c.id.in_(run_ids)).values(hidden=True))


def hide_all(tx: Transaction, address: Address, person_id: int) -> None:
    """Everything said so far in the scope that this place has for its own."""
    places = rooms.c.private if address.private else rooms.c.id == address.room_id
    there = runs.c.conversation_id.in_(select(conversations.c.id).join(rooms).where(places))
    theirs = [there, runs.c.speaker_id == person_id] if address.private else [there]
    tx.execute(runs.update().where(*theirs).values(hidden=True))


def record_forgotten(tx: Transaction, scope: str, fingerprints: Sequence[list[str]]) -> None:
    tx.connection.execute(forgotten.insert(), [{"scope": scope, "fingerprint": one} for one in fingerprints])


def forgotten_in(tx: Transaction, within: Sequence[str]) -> list[list[str]]:
    return list(tx.execute(select(forgotten.c.fingerprint).where(forgotten.c.scope.in_(within))).scalars())


def index_all(tx: Transaction) -> None:
    while index_next_batch(tx):
        pass
