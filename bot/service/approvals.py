"""Calls that wait for approval. Whoever may decide one sees exactly what it will run."""

from agent_core.policy import approvals as policy
from agent_core.roles import Role
from agent_core.store import approvals, people
from agent_core.store.database import Transaction
from bot.service import shapes
from bot.service.desk import Caller, Desk
from bot.service.errors import Code, Refusal

_CODES: dict[str, Code] = {"unknown": "not_found", "closed": "conflict", "again": "conflict"}


def pending(tx: Transaction, desk: Desk, caller: Caller) -> list[shapes.Approval]:
    found: list[shapes.Approval] = []
    for approval, run in _counter(tx, desk).open_to(caller.speaker):
        agreed, is_asker = approvals.verdicts(tx, approval.id), run.speaker.id == caller.id
        may_approve = is_asker if approval.needed == 0 else not (is_asker and approval.needed)
        found.append(
            {
                "id": approval.id,
                "run_id": run.id,
                "tool": approval.tool,
                "server": approval.server,
                "shown": approval.shown,
                "asker": {"id": run.speaker.id, "name": run.speaker.name},
                "chat": f"{run.conversation.address.platform}:{run.chat}",
                "needed": approval.needed or 1,
                "approvers": [{"id": who, "name": people.get(tx, who).name} for who in agreed],
                "may_approve": may_approve and caller.role >= _least(approval) and caller.id not in agreed,
                "created_at": shapes.time(approval.created_at),
                "expires_at": shapes.time(approval.expires_at),
            }
        )
    return found


async def listing(desk: Desk, caller: Caller) -> shapes.Approvals:
    return {"approvals": await desk.db.run(pending, desk, caller)}


async def vote(desk: Desk, caller: Caller, approval_id: int, verdict: approvals.Verdict) -> shapes.Done:
    def work(tx: Transaction) -> str | Refusal:
        counter, name = _counter(tx, desk), caller.speaker.name
        try:
            approval, _ = counter.vote(approval_id, caller.speaker, verdict)
        except policy.VoteRefused as refusal:  # returned, so that its row in the audit trail is kept
            reason = desk.say("en", f"vote.{refusal.reason}", id=approval_id, name=name)
            return Refusal(_CODES.get(refusal.reason, "forbidden"), reason)
        if approval.state == "pending":
            return f"Counted. More who must approve: {counter.lacking(approval)}."
        return f"It is {approval.state}."

    if isinstance(outcome := await desk.db.run(work), Refusal):
        raise outcome
    return {"success": True, "message": outcome}


def _least(approval: approvals.Approval) -> Role:
    return Role.member if approval.needed == 0 else Role.operator


def _counter(tx: Transaction, desk: Desk) -> policy.Ballot:
    return policy.Ballot(tx, desk.overview.authority, desk.say, desk.settings.work.policy.approval_minutes)
