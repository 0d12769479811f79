"""Chooses the facts that go with a turn, within a fixed budget."""

from collections.abc import Iterable, Sequence

from agent_core.db.database import Transaction
from agent_core.features.memory import facts

TURN_CHARS = 4_000
TURN_FACTS = 60
REQUEST_CHARS = 8_000  # with those that earlier turns still show


def for_turn(tx: Transaction, scopes: Sequence[str], text: str) -> dict[int, str]:
    """All, if they fit. Else the most relevant, and the newest in what room is left."""
    newest = facts.newest(tx, scopes, TURN_FACTS + 1)
    if len(newest) > TURN_FACTS or sum(len(fact.content) for fact in newest) > TURN_CHARS:
        relevant = facts.relevant(tx, scopes, text, TURN_FACTS // 2)
        newest = list(dict.fromkeys([*relevant, *newest]))[:TURN_FACTS]
    return within(((fact.id, fact.content) for fact in newest), TURN_CHARS)


def within(candidates: Iterable[tuple[int, str]], room: int) -> dict[int, str]:
    kept = {}
    for fact_id, content in candidates:
        if fact_id not in kept and len(content) <= room:
            kept[fact_id] = content
            room -= len(content)
    return kept
