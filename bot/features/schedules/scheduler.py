"""Keeps the clock for schedules and approvals. However many there are, it sleeps until the earliest."""

import asyncio
import contextlib
import logging
from collections.abc import Collection
from datetime import tzinfo

from agent_core.common.signals import Missed, Rescheduled
from agent_core.db.database import Database, Transaction
from agent_core.features.approvals.service import Ballot
from agent_core.features.schedules import scheduled_runs, store
from agent_core.runs import approvals
from bot.common.texts import Texts
from bot.inbound.access import Access

log = logging.getLogger(__name__)

LONGEST_SLEEP = 30.0  # another process may add a schedule, and the clock may be set


async def serve(db: Database, platforms: Collection[str], access: Access, say: Texts, zone: tzinfo) -> None:
    def fire(tx: Transaction, schedule_id: int) -> None:
        schedule = store.get(tx, schedule_id)
        if schedule and (schedule.asked_now or (schedule.next_at and schedule.next_at <= tx.now)):
            scheduled_runs.fire(
                tx, schedule, access.role_of(tx, schedule.owner_id, schedule.address.room_id), say, zone
            )

    def expire(tx: Transaction) -> float | None:
        Ballot(tx, access, say, minutes=0).expire_overdue()
        return approvals.next_expiry(tx)

    with db.signals.watching(Rescheduled, Missed) as changed:
        while True:
            changed.clear()
            # Asked first, so that one which falls due while the others are fired is not slept through.
            wake_at = await db.insist(store.next_due)
            for schedule_id in (due := await db.insist(store.due, platforms)):
                try:
                    await db.insist(fire, schedule_id)
                except Exception:
                    log.exception("Cannot start schedule %d; it will be tried again", schedule_id)
            expires_at = await db.insist(expire)
            again_at = await db.insist(store.next_due) if due else None
            wake_at = min(filter(None, (wake_at, again_at, expires_at)), default=None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(
                    min(wake_at - db.now(), LONGEST_SLEEP) if wake_at else LONGEST_SLEEP
                ):
                    await changed.wait()
