"""The interface through which a run gets remembered facts."""

from collections.abc import Iterable, Sequence

from agent_core.db.database import Transaction
from agent_core.runs.runs import Run

MAX_REQUEST_CHARS = 8_000  # with those that earlier turns still show


class Recall:
    """Gives facts by their ids. This base class has none."""

    def for_turn(self, tx: Transaction, run: Run, text: str) -> dict[int, str]:
        """Return the facts that go with a new message."""
        return {}

    def by_id(self, tx: Transaction, run: Run, ids: Sequence[int]) -> dict[int, str]:
        """Return those of these facts that still exist, and that this run may see."""
        return {}


NO_RECALL = Recall()


def fit_to_budget(candidates: Iterable[tuple[int, str]], room: int) -> dict[int, str]:
    kept = {}
    for fact_id, content in candidates:
        if fact_id not in kept and len(content) <= room:
            kept[fact_id] = content
            room -= len(content)
    return kept
