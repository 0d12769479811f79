"""The gate's judgement of one call. It is made in the transaction that journals the call's start."""

from dataclasses import dataclass

from agent_core.common.events import Step
from agent_core.db.database import Transaction
from agent_core.identity import people, rooms
from agent_core.policy import audit, freeze
from agent_core.policy.rules import CallDeniedError, Permissions, ToolAction, decide
from agent_core.policy.settings import Policy
from agent_core.runs import approvals, event_log, journal
from agent_core.tools.interfaces import Approver
from agent_core.tools.run_context import RunContext


@dataclass(frozen=True)
class Authorization:
    standing: Permissions
    begun_before: bool


def current_permissions(tx: Transaction, context: RunContext) -> Permissions | None:
    """A run never gains on the role that it was queued with, but loses whatever its speaker does."""
    job = context.job.claim.run
    room = rooms.get(tx, job.conversation.address.room_id)
    role = context.services.authority.role(people.get(tx, job.speaker.id), room)
    return Permissions(min(role, job.speaker.role), room.names, freeze.is_on(tx)) if role else None


def authorize_call(
    tx: Transaction, context: RunContext, position: int, act: ToolAction, step: Step, *, repeatable: bool
) -> Authorization | None:
    """None if the call must wait for approval. Raises Denied."""
    services, run, job = context.services, context.run, context.job.claim.run
    if (now := current_permissions(tx, context)) is None:
        raise CallDeniedError("the speaker is no longer admitted.")
    rule = decide(services.sections[Policy], act, now)
    begun = journal.was_started(tx, run.id, position)
    if not begun:
        approvers: list[int] | None = []
        if rule.effect == "ask":
            approvers = services.parts[Approver].check_or_request(tx, job, run, position, act, rule.approvals)
        elif job.started_at:  # the rule that asked may be gone since
            approvals.withdraw_call(tx, job.id, run.id, position)
        if approvers is None:
            return None
        journal.start(tx, run.id, position, act.tool)
        audit.record_call(tx, run, position, act.tool, act.shown, "started", approvers)
    if repeatable or not begun:
        event_log.record(tx, run.id, step, announce=context.is_lead)
    return Authorization(now, begun)
