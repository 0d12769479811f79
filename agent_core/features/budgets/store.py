"""Warnings that were given, and the times that a budget stopped work, with any extension."""

from typing import NamedTuple

from sqlalchemy import func, select

from agent_core.db.database import Transaction
from agent_core.features.budgets.tables import budget_stops as stops
from agent_core.features.budgets.tables import budget_warnings as warnings


class BudgetStop(NamedTuple):
    id: int
    scope: str
    day: str
    unit: str
    run_id: int
    raised_to: float | None


def record_warning(tx: Transaction, scope: str, subject: str, period: str) -> bool:
    """False if it has been given before."""
    key = {"scope": scope, "subject": subject, "period": period}
    if tx.execute(select(warnings).filter_by(**key)).first():
        return False
    tx.add(warnings, key)
    return True


def record_stop(tx: Transaction, scope: str, subject: str, day: str, unit: str, run_id: int) -> int:
    """The runs that one budget stops on one day share an id, until it is extended."""
    key = {"scope": scope, "subject": subject, "day": day, "unit": unit}
    number: int | None = tx.execute(select(stops.c.id).filter_by(**key, raised_to=None)).scalar()
    if number is None:
        return tx.insert(stops, **key, run_id=run_id)
    tx.execute(stops.update().filter_by(id=number).values(run_id=run_id))
    return number


def find_stop(tx: Transaction, number: int) -> BudgetStop | None:
    row = tx.execute(select(*stops.c[BudgetStop._fields]).filter_by(id=number)).first()
    return BudgetStop(*row) if row else None


def extend(tx: Transaction, number: int, raised_to: float) -> None:
    tx.execute(stops.update().filter_by(id=number).values(raised_to=raised_to))


def extended_limit(tx: Transaction, scope: str, subject: str, unit: str, **when: str | int) -> float:
    """On a `day`, or for the run `heir_id`. 0 if it was not extended."""
    highest = select(func.max(stops.c.raised_to)).select_from(stops)
    return tx.execute(highest.filter_by(scope=scope, subject=subject, unit=unit, **when)).scalar() or 0


def claim_extension(tx: Transaction, subject: str, run_id: int) -> None:
    """The run takes up any extension that was granted after an earlier one was stopped."""
    unclaimed = stops.update().filter_by(scope="run", subject=subject, heir_id=None)
    tx.execute(unclaimed.where(stops.c.raised_to.is_not(None)).values(heir_id=run_id))
