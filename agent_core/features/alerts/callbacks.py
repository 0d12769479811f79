"""Gives the core the hosts that an alert's run may fetch from, and deletes old alerts when it asks."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.features.alerts import store
from agent_core.features.alerts.settings import AlertHooks
from agent_core.identity import people
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Hooks


class AlertCallbacks(Hooks):
    def allowed_hosts(self, tx: Transaction, run: Run) -> Sequence[str]:
        _, name = people.get(tx, run.speaker.id).account
        return hook.allow_hosts if (hook := self.services.sections[AlertHooks].get(name)) else ()

    def prune(self, tx: Transaction, max_age_seconds: float) -> None:
        store.drop_old(tx, max_age_seconds)
