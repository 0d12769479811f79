"""Connects alerts to the core: the hosts that their runs may reach, how those runs end, and pruning."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.features.alerts import investigation, store
from agent_core.features.alerts.settings import AlertHooks
from agent_core.identity import people
from agent_core.runs.lifecycle import RunClaim, RunResult
from agent_core.runs.runs import Run, RunKind
from agent_core.tools.interfaces import Hooks


class AlertCallbacks(Hooks):
    def before_run_ends(self, tx: Transaction, claim: RunClaim, result: RunResult) -> RunResult:
        if claim.run.kind != RunKind.ALERT:
            return result
        return investigation.finish_run(tx, claim.run, result, self.services.say)

    def allowed_hosts(self, tx: Transaction, run: Run) -> Sequence[str]:
        _, name = people.get(tx, run.speaker.id).account
        return hook.allow_hosts if (hook := self.services.sections[AlertHooks].get(name)) else ()

    def prune(self, tx: Transaction, max_age_seconds: float) -> None:
        store.drop_old(tx, max_age_seconds)
