"""Chooses the facts that the model is shown with a turn, up to a fixed size."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.features.memory import facts
from agent_core.features.memory.scopes import visible_scopes
from agent_core.runs.recall import Recall, fit_to_budget
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Part

MAX_TURN_CHARS = 4_000
MAX_TURN_FACTS = 60


class FactRecall(Part, Recall):
    """Gives a run the facts of the scopes that it may see."""

    def for_turn(self, tx: Transaction, run: Run, text: str) -> dict[int, str]:
        return select_facts(tx, visible_scopes(run.conversation.address, run.speaker.id), text)

    def by_id(self, tx: Transaction, run: Run, ids: Sequence[int]) -> dict[int, str]:
        found = facts.get(tx, visible_scopes(run.conversation.address, run.speaker.id), ids)
        return {fact.id: fact.content for fact in found}


def select_facts(tx: Transaction, scopes: Sequence[str], text: str) -> dict[int, str]:
    """Return all facts if they fit. Otherwise return the most relevant, and fill up with the newest."""
    newest = facts.newest(tx, scopes, MAX_TURN_FACTS + 1)
    if len(newest) > MAX_TURN_FACTS or sum(len(fact.content) for fact in newest) > MAX_TURN_CHARS:
        relevant = facts.relevant(tx, scopes, text, MAX_TURN_FACTS // 2)
        newest = list(dict.fromkeys([*relevant, *newest]))[:MAX_TURN_FACTS]
    return fit_to_budget(((fact.id, fact.content) for fact in newest), MAX_TURN_CHARS)
