"""The one way in: whoever wants work done, or stopped, calls these inside their own transaction."""

from dataclasses import dataclass
from typing import Literal

from agent_core.common.messages import InputPart
from agent_core.db.database import Transaction
from agent_core.identity.rooms import Conversation
from agent_core.outbox import outbox
from agent_core.runs import approvals, inbox, runs
from agent_core.runs.runs import Run, RunKind, Speaker

NEXT_PART_WAIT_SECONDS = 1.5  # between the items of an album, or the pieces of a paste
CAPTION_WAIT_SECONDS = 6.0  # to say what a bare file is for
MAX_WAITING_REQUESTS = 100  # runs of one speaker in a conversation, and unread messages of one run


class TooManyWaitingError(Exception):
    pass


@dataclass(frozen=True)
class SubmitResult:
    inbox_id: int
    joined_active_run: bool  # it is a further request to a run that is already at work


def submit(
    tx: Transaction,
    conversation: Conversation,
    speaker: Speaker,
    piece: InputPart,
    *,
    key: str,
    reply_to: str = "",
    wanted: inbox.FetchSpec | None = None,
    has_files: bool = False,
    more_follows: bool = False,
) -> SubmitResult:
    """Join the speaker's run if that is at work or awaits more pieces, and otherwise queue a new one."""
    own = _own_runs(tx, conversation.id, speaker.id)
    own = [run for run in own if run.state == "running" or not run.started_at]  # not one that is to resume
    unread = inbox.unread(tx, own[-1].id) if own else []
    if max(len(own), len(unread)) >= MAX_WAITING_REQUESTS:
        raise TooManyWaitingError
    gathering = inbox.is_incomplete(tx, unread)
    at_work = bool(own) and own[-1].state == "running"
    if gathering or at_work:
        run_id = own[-1].id
        runs.wake(tx, conversation)
    else:
        run_id, unread = runs.create(tx, conversation, speaker, reply_to), []

    hold = NEXT_PART_WAIT_SECONDS if more_follows else 0.0
    if has_files and not piece.text and not any(earlier.piece.text for earlier in unread):
        hold = CAPTION_WAIT_SECONDS
    inbox_id = inbox.add(tx, conversation.address.platform, key, run_id, piece, wanted, hold)
    return SubmitResult(inbox_id, joined_active_run=at_work and not gathering)


def awaited_input(
    tx: Transaction, conversation_id: str, speaker_id: int
) -> Literal["paste", "album", "words"] | None:
    """What the speaker's newest request is being held for: the rest of it, or words for its files."""
    own = _own_runs(tx, conversation_id, speaker_id)
    unread = inbox.unread(tx, own[-1].id) if own else []
    if not unread or unread[-1].hold_until <= tx.now:
        return None
    if unread[-1].piece.cut:
        return "paste"
    return "album" if any(row.piece.text for row in unread) else "words"


def stop(tx: Transaction, run: Run, notice: str = "") -> None:
    """A run that has begun is told, and says itself that it stopped. Any other ends here, with `notice`."""
    inbox.clear(tx, run.id)
    if run.started_at:
        runs.request_stop(tx, run.id)
        approvals.withdraw(tx, run.id)
        runs.requeue(tx, run)
    else:
        runs.end(tx, run, "stopped", turn=None)
        outbox.post(tx, run.destination, notice, kind="closing")
    runs.wake(tx, run.conversation, run.kind)


def _own_runs(tx: Transaction, conversation_id: str, speaker_id: int) -> list[Run]:
    unfinished = runs.unfinished(tx, conversation_id)
    return [
        run
        for run in unfinished
        if run.speaker.id == speaker_id and run.kind == RunKind.REQUEST and not run.stop_asked
    ]
