"""Database queries for budget warnings, and for the stops and extensions of spent budgets."""

from typing import NamedTuple

from sqlalchemy import func, select

from agent_core.db.database import Transaction
from agent_core.features.budgets.tables import budget_stops as stops
from agent_core.features.budgets.tables import budget_warnings as warnings


class BudgetStop(NamedTuple):
    """A record that a spent budget stopped a run. An admin extends the budget by its id."""

    id: int
    scope: str
    day: str
    unit: str
    run_id: int
    raised_to: float | None


def record_warning(tx: Transaction, scope: str, subject: str, period: str) -> bool:
    """Record a warning. Return False if it was already given in this period."""
    key = {"scope": scope, "subject": subject, "period": period}
    if tx.execute(select(warnings).filter_by(**key)).first():
        return False
    tx.add(warnings, key)
    return True


def record_stop(tx: Transaction, scope: str, subject: str, day: str, unit: str, run_id: int) -> int:
    """Record that a budget stopped a run, and return the stop's id.

    All runs that one budget stops on one day share that id, until the budget is extended.
    """
    key = {"scope": scope, "subject": subject, "day": day, "unit": unit}
    stop_id: int | None = tx.execute(select(stops.c.id).filter_by(**key, raised_to=None)).scalar()
    if stop_id is None:
        return tx.insert(stops, **key, run_id=run_id)
    tx.execute(stops.update().filter_by(id=stop_id).values(run_id=run_id))
    return stop_id


def find_stop(tx: Transaction, stop_id: int) -> BudgetStop | None:
    row = tx.execute(select(*stops.c[BudgetStop._fields]).filter_by(id=stop_id)).first()
    return BudgetStop(*row) if row else None


def extend(tx: Transaction, stop_id: int, raised_to: float) -> None:
    tx.execute(stops.update().filter_by(id=stop_id).values(raised_to=raised_to))


def extended_limit(tx: Transaction, scope: str, subject: str, unit: str, **when: str | int) -> float:
    """Return the extended limit on a `day` or for the run `heir_id`, or 0 if there is no extension."""
    highest = select(func.max(stops.c.raised_to)).select_from(stops)
    return tx.execute(highest.filter_by(scope=scope, subject=subject, unit=unit, **when)).scalar() or 0


def claim_extension(tx: Transaction, subject: str, run_id: int) -> None:
    """Give this run any extension that was granted after an earlier run was stopped."""
    unclaimed = stops.update().filter_by(scope="run", subject=subject, heir_id=None)
    tx.execute(unclaimed.where(stops.c.raised_to.is_not(None)).values(heir_id=run_id))
