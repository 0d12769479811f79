"""Answers the executor's questions about approvals."""

from agent_core.db.database import Transaction
from agent_core.features.approvals.service import Ballot
from agent_core.policy.rules import Act
from agent_core.policy.settings import Policy
from agent_core.runs.runs import Run, Speaker
from agent_core.tools.interfaces import Approver


class VotingApprover(Approver):
    def service(self, tx: Transaction) -> Ballot:
        services = self.services
        return Ballot(tx, services.authority, services.say, services.sections[Policy].approval_minutes)

    def check_or_request(
        self, tx: Transaction, lead: Run, caller: Run, position: int, act: Act, needed: int | None
    ) -> list[int] | None:
        return self.service(tx).check_or_request(lead, caller, position, act, needed)

    def count_pending(self, tx: Transaction, speaker: Speaker) -> int:
        return len(self.service(tx).open_to(speaker))
