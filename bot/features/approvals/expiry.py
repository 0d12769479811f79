"""Expires each approval that nobody has decided in time."""

from agent_core.db.database import Transaction
from agent_core.features.approvals.approver import VotingApprover
from agent_core.runs import approvals
from bot.common.services import AppServices
from bot.common.timer import run_timer


async def serve(services: AppServices) -> None:
    def expire(tx: Transaction) -> float | None:
        services.parts[VotingApprover].service(tx).expire_overdue()
        return approvals.next_expiry(tx)

    await run_timer(services.db, lambda: services.db.run_with_retry(expire))
