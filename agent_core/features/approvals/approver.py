"""Answers the executor's questions about approvals."""

from agent_core.db.database import Transaction
from agent_core.features.approvals.service import ApprovalService
from agent_core.policy.rules import ToolAction
from agent_core.policy.settings import Policy
from agent_core.runs.runs import Run, Speaker
from agent_core.tools.interfaces import Approver


class VotingApprover(Approver):
    def service(self, tx: Transaction) -> ApprovalService:
        services = self.services
        return ApprovalService(
            tx, services.authority, services.say, services.sections[Policy].approval_minutes
        )

    def check_or_request(
        self, tx: Transaction, lead: Run, caller: Run, position: int, act: ToolAction, needed: int | None
    ) -> list[int] | None:
        return self.service(tx).check_or_request(lead, caller, position, act, needed)

    def count_pending(self, tx: Transaction, speaker: Speaker) -> int:
        return len(self.service(tx).pending_for(speaker))
