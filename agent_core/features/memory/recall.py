"""Chooses the facts that go with a turn, within a fixed budget."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.features.memory import facts
from agent_core.features.memory.scopes import visible
from agent_core.runs.recall import Recall, within
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Part

TURN_CHARS = 4_000
TURN_FACTS = 60


class FactRecall(Part, Recall):
    def for_turn(self, tx: Transaction, run: Run, text: str) -> dict[int, str]:
        return for_turn(tx, visible(run.conversation.address, run.speaker.id), text)

    def by_id(self, tx: Transaction, run: Run, ids: Sequence[int]) -> dict[int, str]:
        found = facts.get(tx, visible(run.conversation.address, run.speaker.id), ids)
        return {fact.id: fact.content for fact in found}


def for_turn(tx: Transaction, scopes: Sequence[str], text: str) -> dict[int, str]:
    """All, if they fit. Else the most relevant, and the newest in what room is left."""
    newest = facts.newest(tx, scopes, TURN_FACTS + 1)
    if len(newest) > TURN_FACTS or sum(len(fact.content) for fact in newest) > TURN_CHARS:
        relevant = facts.relevant(tx, scopes, text, TURN_FACTS // 2)
        newest = list(dict.fromkeys([*relevant, *newest]))[:TURN_FACTS]
    return within(((fact.id, fact.content) for fact in newest), TURN_CHARS)
