"""Defines the interface through which a run gets remembered facts."""

from collections.abc import Iterable, Sequence

from agent_core.db.database import Transaction
from agent_core.runs.runs import Run

MAX_REQUEST_CHARS = 8_000  # including the facts that earlier turns still show


class Recall:
    """Provides remembered facts by their ids. This base class provides none."""

    def for_turn(self, tx: Transaction, run: Run, text: str) -> dict[int, str]:
        """Return the facts that go with a new message."""
        return {}

    def by_id(self, tx: Transaction, run: Run, ids: Sequence[int]) -> dict[int, str]:
        """Return those of these facts that still exist, and that this run may see."""
        return {}


NO_RECALL = Recall()


def fit_to_budget(candidates: Iterable[tuple[int, str]], max_chars: int) -> dict[int, str]:
    """Keep the facts, in order, that fit into `max_chars` characters together."""
    kept = {}
    for fact_id, content in candidates:
        if fact_id not in kept and len(content) <= max_chars:
            kept[fact_id] = content
            max_chars -= len(content)
    return kept
