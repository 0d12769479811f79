"""What each model call used and cost."""

from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, func, select

from agent_core.db.database import Transaction
from agent_core.db.tables import usage
from agent_core.llm.spec import Usage
from agent_core.runs.runs import Run

TOKENS = "tokens"


@dataclass
class UsageTotal:
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    costs: dict[str, float] = field(default_factory=dict)  # by currency
    unpriced_calls: int = 0  # their cost is unknown, and is in no sum
    estimated: bool = False

    def measured_in(self, unit: str) -> float:
        """Tokens, or a currency."""
        return self.input_tokens + self.output_tokens if unit == TOKENS else self.costs.get(unit, 0)


class RecordedUsage(Usage):
    """It is stored already, so it is not stored again with its message."""


def record(tx: Transaction, run: Run, spent: Usage) -> None:
    """A sub-agent's calls are booked to its parent."""
    if isinstance(spent, RecordedUsage):
        return
    whose = {"run_id": run.parent_id or run.id, "person_id": run.speaker.id, "at": tx.now}
    where = {"room_id": run.conversation.address.room_id, "conversation_id": run.conversation.id}
    tx.add(usage, {**vars(spent), **whose, **where})


def total(tx: Transaction, *, since: float = 0, **equal: int | str) -> UsageTotal:
    """Of the calls whose columns have these values, such as `person_id`."""
    conditions: list[ColumnElement[bool]] = [usage.c[name] == value for name, value in equal.items()]
    sums = (func.sum(column) for column in usage.c["input_tokens", "cached_tokens", "output_tokens", "cost"])
    groups = select(usage.c.currency, usage.c.estimated, func.count(), *sums).where(
        usage.c.at >= since, *conditions
    )
    found = UsageTotal()
    for currency, estimated, calls, read, cached, written, cost in tx.execute(
        groups.group_by(usage.c.currency, usage.c.estimated)
    ):
        found.calls += calls
        found.input_tokens += read
        found.cached_tokens += cached
        found.output_tokens += written
        found.estimated |= estimated
        if cost is None:  # such calls have no currency, so they make a group of their own
            found.unpriced_calls += calls
        else:
            found.costs[currency] = found.costs.get(currency, 0) + cost
    return found


def calls_and_tokens(tx: Transaction, run_id: int) -> tuple[int, int]:
    """Model calls and tokens."""
    spent = total(tx, run_id=run_id)
    return spent.calls, spent.input_tokens + spent.output_tokens


def latest_run(tx: Transaction, conversation_id: str) -> int:
    """0 if none has called a model."""
    return (
        tx.execute(
            select(func.max(usage.c.run_id)).where(usage.c.conversation_id == conversation_id)
        ).scalar()
        or 0
    )
