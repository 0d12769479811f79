"""The way in which a run writes: only under its lease, and through a pause or an outage."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from agent_core.db.database import Database, Transaction
from agent_core.db.driver import DatabaseUnreachableError
from agent_core.runs import leases
from agent_core.runs.lifecycle import RunClaim

T = TypeVar("T")

STALE_SECONDS = 5.0
RETRY_SECONDS = 1.0


async def write(db: Database, claim: RunClaim, work: Callable[[Transaction], T]) -> T:
    """The lease is ours when this returns too, so that a call which it clears may begin.

    A process may be paused between a commit and what follows it. So an answer that is late is checked again.
    """

    def fenced(tx: Transaction) -> T:
        leases.check(tx, claim.run.id, claim.lease)
        return work(tx)

    def confirm(tx: Transaction) -> None:
        leases.check(tx, claim.run.id, claim.lease, stopping=True)
        leases.extend(tx, claim.run.conversation.id)

    asked_at = time.monotonic()
    result = await _patiently(db, fenced)
    while time.monotonic() - asked_at > STALE_SECONDS:
        asked_at = time.monotonic()
        await _patiently(db, confirm)
    return result


async def _patiently(db: Database, work: Callable[[Transaction], T]) -> T:
    """What a call has brought is worth keeping until the server is back."""
    while True:
        try:
            return await db.run(work)
        except DatabaseUnreachableError:
            await asyncio.sleep(RETRY_SECONDS)
