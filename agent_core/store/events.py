"""The stored events of runs."""

from sqlalchemy import bindparam, func, select

from agent_core.events import Plan, Stored
from agent_core.signals import RunEvent
from agent_core.store.database import Transaction
from agent_core.store.schema import events

_NEXT = select(func.coalesce(func.max(events.c.number), 0) + 1).where(events.c.run_id == bindparam("run"))
_APPEND = events.insert().values(run_id=bindparam("run"), number=_NEXT.scalar_subquery()).inline()


def record(tx: Transaction, run_id: int, event: Stored) -> None:
    tx.execute(
        _APPEND, {"run": run_id, "kind": type(event).__name__.lower(), "data": vars(event), "at": tx.now}
    )
    tx.announce(RunEvent(run_id, event))


def latest_plan(tx: Transaction, run_id: int) -> Plan | None:
    plans = select(events.c.data).where(events.c.run_id == run_id, events.c.kind == "plan")
    data = tx.execute(plans.order_by(events.c.number.desc()).limit(1)).scalar()
    return Plan(**data) if data else None
