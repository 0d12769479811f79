"""Writes for a run only while it holds its lease, and retries through a database outage."""

import time
from collections.abc import Callable
from typing import TypeVar

from agent_core.common.retries import retry_forever
from agent_core.db.database import Database, Transaction
from agent_core.db.driver import DatabaseUnreachableError
from agent_core.runs import leases
from agent_core.runs.lifecycle import RunClaim

T = TypeVar("T")

STALE_SECONDS = 5.0
RETRY_SECONDS = 1.0


async def write(db: Database, claim: RunClaim, work: Callable[[Transaction], T]) -> T:
    """Run `work` in a transaction that first checks the run's lease.

    The lease is still ours when this returns, so a tool call that the write allows may begin. A process can
    be paused just after a commit, so the lease is checked again if the write took long. It is also renewed
    if that is overdue, as after an outage, or a command would be ended as soon as it began.
    """

    def fenced(tx: Transaction) -> T:
        leases.check(tx, claim.run.id, claim.lease)
        return work(tx)

    def confirm(tx: Transaction) -> None:
        leases.check(tx, claim.run.id, claim.lease, stopping=True)
        leases.extend(tx, claim.run.conversation.id)

    started_at = time.monotonic()
    result = await _run_through_outage(db, fenced)
    overdue = claim.lease.deadline.seconds_left() < leases.MAX_UNRENEWED_SECONDS / 2
    while overdue or time.monotonic() - started_at > STALE_SECONDS:
        started_at, overdue = time.monotonic(), False
        await _run_through_outage(db, confirm)
        claim.lease.note_renewal(started_at)
    return result


async def _run_through_outage(db: Database, work: Callable[[Transaction], T]) -> T:
    """Retry until the server is back, so that the result of a model or tool call is not lost."""
    return await retry_forever(lambda: db.run(work), DatabaseUnreachableError, RETRY_SECONDS)
