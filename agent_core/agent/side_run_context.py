"""Tells the model what the chat can see but its history lacks: approval cards and the results of /run."""

import json

from agent_core.common.messages import Message
from agent_core.db.database import Transaction
from agent_core.runs import approvals, history, runs, side_runs
from agent_core.runs.runs import Run

MAX_LISTED_ITEMS = 5
MAX_ITEM_CHARS = 600
HEADING = "Meanwhile in this chat, as data:"  # stored notes are recognised by it


def build_note(tx: Transaction, run: Run) -> Message | None:
    """Build a note about the chat's pending approvals and recent runbooks, or return None if it has none."""
    lines = []
    for run_id in side_runs.missing_from_history(tx, run, MAX_LISTED_ITEMS):
        other = runs.get(tx, run_id)
        asker = json.dumps(other.speaker.name, ensure_ascii=False)
        if other.state == "waiting":
            cards = [approval for approval in approvals.of_run(tx, other.id) if approval.state == "pending"]
            lines += [
                f"Approval #{card.id} waits, and only people can give it or /deny it: {asker} asks for "
                f"{card.tool} {card.shown[:MAX_ITEM_CHARS]}"
                for card in cards[:MAX_LISTED_ITEMS]
            ]
        elif (stored := history.of_run(tx, other.id)) and stored[0].calls:  # not if its speaker was erased
            call, *results = stored
            result = json.dumps(
                results[0].text[:MAX_ITEM_CHARS] if results else "Stopped.", ensure_ascii=False
            )
            lines.append(
                f"{asker} used /run with {call.calls[0].arguments[:MAX_ITEM_CHARS]}. Result: {result}"
            )
    return Message("note", "\n".join([HEADING, *lines])) if lines else None
