"""The transactions between which a run is worked."""

from dataclasses import dataclass, replace
from datetime import tzinfo

from agent_core.common.events import Outcome
from agent_core.common.file_locks import LeaseOwner
from agent_core.common.messages import CompactionState, Message
from agent_core.db.database import Transaction
from agent_core.identity import rooms
from agent_core.llm.spec import Usage
from agent_core.outbox import outbox
from agent_core.runs import approvals, history, inbox, leases, runs, usage
from agent_core.runs.recall import NO_RECALL, Recall
from agent_core.runs.runs import Run
from agent_core.runs.transcript import Transcript


@dataclass(frozen=True)
class RunClaim:
    run: Run
    lease: leases.Lease
    transcript: Transcript
    cut_off: bool = False  # it is resumed after going down in the middle of a call


@dataclass(frozen=True)
class AwaitingInput:
    """The next run expects another piece of its request, for this long."""

    seconds: float


@dataclass(frozen=True)
class RunResult:
    outcome: Outcome
    text: str = ""  # Markdown for the chat
    last_message: Message | None = None
    usage: Usage | None = None  # of the model call that wrote the last message
    joins_history: bool = True


def claim(
    tx: Transaction, conversation_id: str, owner: LeaseOwner, zone: tzinfo, recall: Recall = NO_RECALL
) -> RunClaim | AwaitingInput | None:
    """Start or resume the conversation's oldest run, if it is ready and nobody else has it."""
    unfinished = runs.unfinished(tx, conversation_id)
    if not unfinished or rooms.has_placeholder_thread(unfinished[0].conversation.address):
        return None
    run = unfinished[0]
    unread = inbox.unread(tx, run.id)
    if run.state == "queued" and inbox.is_incomplete(tx, unread):
        seconds = unread[-1].hold_until - tx.now
        return AwaitingInput(seconds) if seconds > 0 else None  # the end of a download wakes the conversation
    lease = leases.take(tx, conversation_id, owner)
    if lease is None:
        return None
    if lease.abandoned:
        run = replace(run, crashes=run.crashes + 1)
    runs.start(tx, run)
    transcript = Transcript.load(tx, run, lease, recall)
    if said := transcript.read_inbox(tx, run, zone, unread):
        transcript.add(said)
    return RunClaim(run, lease, transcript, run.state == "running" and runs.has_open_call(tx, run.id))


def finish(tx: Transaction, claim: RunClaim, ending: RunResult) -> None:
    """The run's end, its last words and what the chat will be told are committed together."""
    run, lease = claim.run, claim.lease
    leases.check(tx, run.id, lease, stopping=ending.outcome == "stopped")
    if ending.last_message:
        history.append(tx, run.id, ending.last_message)
    if ending.usage:
        usage.record(tx, run, ending.usage)
    if ending.outcome != "answered" or run.started_at:  # resumed, perhaps without a sub-agent's kind
        runs.end_children(tx, run)
    if any(said.calls for said in claim.transcript.own):
        approvals.withdraw(tx, run.id)
    runs.end(tx, run, ending.outcome, lease.turns if ending.joins_history else None)
    outbox.post(tx, run.destination, ending.text, kind="closing")
    leases.release(tx, run.conversation.id, lease.turns + 1)
    _make_way(tx, run)


def park(tx: Transaction, claim: RunClaim) -> None:
    """The run gives up its slot and its place in the history, and the conversation goes on without it."""
    run, lease, cut = claim.run, claim.lease, claim.transcript.cut
    leases.check(tx, run.id, lease)
    start = (lease.turns, 0)  # a cut past this would fall in whichever run takes that turn
    if max(cut.since, cut.trimmed_before) > start:
        history.save_compaction(
            tx, run, CompactionState(min(cut.since, start), min(cut.trimmed_before, start), cut.summary)
        )
    runs.park(tx, run)
    if approvals.is_ready_to_resume(tx, run.id):  # it came while the run's other calls were finishing
        runs.requeue(tx, run)
    outbox.post(tx, run.destination, "", kind="closing")
    leases.release(tx, run.conversation.id, lease.turns)
    _make_way(tx, run)


def _make_way(tx: Transaction, run: Run) -> None:
    if inbox.unread(tx, run.id):  # it came too late for this run to read
        inbox.move_to_run(tx, run.id, runs.create(tx, run.conversation, run.speaker, run.reply_to))
    elif runs.unfinished(tx, run.conversation.id):
        runs.wake(tx, run.conversation)
