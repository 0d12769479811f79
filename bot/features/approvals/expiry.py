"""Expires each approval that nobody has decided in time."""

from agent_core.db.database import Transaction
from agent_core.features.approvals.service import ApprovalService
from agent_core.runs import approvals, runs
from bot.common.services import AppServices
from bot.common.timer import run_timer


async def serve(services: AppServices) -> None:
    """Expire approvals as they fall due, until shutdown."""
    await run_timer(services.db, lambda: services.db.run_with_retry(expire_overdue, services))


def expire_overdue(tx: Transaction, services: AppServices) -> float | None:
    """Expire the overdue approvals, which denies their calls, and return when the next one expires."""
    for approval in approvals.overdue(tx):
        run = runs.get(tx, approval.run_id)
        text = services.say(run.speaker.language, "approval.expired", id=approval.id)
        services.parts[ApprovalService].close(tx, approval, run, "expired", text)
    return approvals.next_expiry(tx)
