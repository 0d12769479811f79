"""/approve and /deny, which a card's buttons stand for."""

import re

from agent_core.features.approvals.approver import VotingApprover
from agent_core.features.approvals.service import VoteRefusedError
from agent_core.runs import approvals, runs
from bot.common.commands import Invocation

LATE_VOTE_SECONDS = 120.0  # for which an answer may still be meant for a card that has just been settled

_ARGUMENT = re.compile(r"(?:#?([0-9]{1,9}))?\s*(server)?", re.IGNORECASE)


def decide(call: Invocation) -> str:
    services, address = call.services, call.conversation.address
    voting = services.parts[VotingApprover].service(call.tx)
    if not (given := _ARGUMENT.fullmatch(call.argument)):
        return call.say("command.usage", usage=f"/{call.name} ID")
    if given[1]:
        number = int(given[1])
    else:
        waiting = [(a, runs.get(call.tx, a.run_id)) for a in approvals.pending(call.tx)]
        here = [(a, run) for a, run in waiting if run.conversation.address == address]
        if len(here) != 1 or _may_mean_another(call, here[0][0]):
            seen = voting.pending_for(call.speaker) if address.private else here
            lines = [
                call.say("approval.line", id=a.id, name=run.speaker.name, tool=a.tool) for a, run in seen
            ]
            which = call.say("approval.which", command=call.name)
            return "\n".join([which, *lines]) if lines else call.say("approval.none")
        number = here[0][0].id
    verdict: approvals.Verdict = "deny" if call.name == "deny" else "server" if given[2] else "once"
    try:
        approval, told = voting.vote(number, call.speaker, verdict)
    except VoteRefusedError as refusal:
        return call.say(f"vote.{refusal.reason}", id=number, name=call.speaker.name)
    if approval.state == "pending":
        return call.say(
            "approval.counted", id=number, name=call.speaker.name, count=voting.missing_votes(approval)
        )
    return "" if address.room_id in told else call.say("approval.decided", id=number)


def _may_mean_another(call: Invocation, only: approvals.Approval) -> bool:
    """Two people may answer one card together, and the slower must not agree to the next unseen."""
    return any(
        earlier.id != only.id
        and runs.get(call.tx, earlier.run_id).conversation.address == call.conversation.address
        and (earlier.run_id == only.run_id or call.speaker.id not in approvals.verdicts(call.tx, earlier.id))
        for earlier in approvals.voted_on_since(call.tx, call.tx.now - LATE_VOTE_SECONDS)
    )
