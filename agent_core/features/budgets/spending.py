"""Answers the agent's questions about budgets."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.features.budgets.settings import Budgets
from agent_core.features.budgets.tracker import BudgetStatus, BudgetTracker
from agent_core.llm.spec import Usage
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Spending
from agent_core.tools.services import Services


class BudgetSpending(Spending):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.is_limited = bool(services.sections[Budgets].each)

    def tracker(self, tx: Transaction) -> BudgetTracker:
        services = self.services
        return BudgetTracker(
            tx, services.sections[Budgets], services.timezone, services.authority, services.say
        )

    def check(self, tx: Transaction, run: Run) -> Sequence[BudgetStatus]:
        return self.tracker(tx).check(run)

    def record(self, tx: Transaction, run: Run, usage: Usage) -> None:
        self.tracker(tx).book(run, usage)

    def stop(self, tx: Transaction, run: Run, spent: BudgetStatus) -> str:
        return self.tracker(tx).stop(run, spent)
