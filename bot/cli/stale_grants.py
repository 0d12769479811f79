"""Takes back what a restored backup grants, if the bot went on working after that backup was made."""

from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.identity import tokens
from agent_core.outbox import outbox
from agent_core.runs import approvals, runs, submission


def withdraw(tx: Transaction, say: Translator) -> None:
    """Revoke tokens, which may have been revoked since, and stop approved work, which may have been done."""
    for token in tokens.issued(tx):
        tokens.revoke(tx, token.id)
    for run in runs.unfinished_anywhere(tx):
        if approvals.has_any(tx, run.id):
            outbox.post(tx, run.destination, say(run.speaker.language, "run.restored"))
            submission.stop(tx, run)
