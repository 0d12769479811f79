"""Writes the audit trail. No row is ever deleted, and the caller must redact each one first."""

from collections.abc import Sequence

from agent_core.db.database import Transaction
from agent_core.db.policy_tables import audit
from agent_core.runs.runs import Run

MAX_ARGUMENT_CHARS = 2_000  # a call's full arguments are in its run's messages


def record(
    tx: Transaction,
    person_id: int,
    room_id: int,
    action: str,
    arguments: str,
    outcome: str,
    *,
    run_id: int | None = None,
    position: int | None = None,
    approvers: Sequence[int] = (),
) -> None:
    """Add a row to the audit trail, with long arguments shortened."""
    actor = {"at": tx.now, "person_id": person_id, "room_id": room_id, "run_id": run_id, "position": position}
    shown = arguments if len(arguments) <= MAX_ARGUMENT_CHARS else f"{arguments[: MAX_ARGUMENT_CHARS - 1]}…"
    details = {"action": action, "arguments": shown, "outcome": outcome}
    tx.add(audit, {**actor, **details, "approvers": list(approvers)})


def record_call(
    tx: Transaction,
    run: Run,
    position: int,
    action: str,
    arguments: str,
    outcome: str,
    approvers: Sequence[int] = (),
) -> None:
    """Add an audit row for a tool call of this run."""
    actor = (run.speaker.id, run.conversation.address.room_id)
    record(tx, *actor, action, arguments, outcome, run_id=run.id, position=position, approvers=approvers)
