"""A message whose buttons anybody may press, until its matter is settled. It may be shown in several chats.

Each button stands for a command of ours, which judges the clicker as if they had typed it.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent_core.db.database import Transaction
from agent_core.outbox import button_actions, outbox

MAX_NOTIFIED_PEOPLE = 10  # people who get a card of their own, or a mention


def show(
    tx: Transaction,
    to: outbox.Destination,
    matter: str,
    text: str,
    commands: Mapping[str, str],
    *,
    mentions: Sequence[tuple[str, str]] = (),
    kind: outbox.OutboxKind = "text",
    key: str = "",
) -> None:
    """`commands` are by their buttons' labels."""
    key = key or secrets.token_hex(12)
    ids = button_actions.create_choice(
        tx, to.address.room_id, None, "shared", list(commands.values()), matter, key
    )
    buttons = list(zip(commands, ids, strict=True))
    outbox.post(tx, to, text, kind=kind, buttons=buttons, mentions=mentions, key=key)


def close(tx: Transaction, matter: str, text: str = "") -> set[int]:
    """Take its buttons away wherever it was shown, and say `text` there. Returns those rooms."""
    rooms = set()
    for key in button_actions.consume(tx, matter):
        if (card := outbox.find(tx, key)) and card.state != "failed":
            outbox.post(tx, replace(card.destination, reply_to=outbox.reply_to(key)), text, kind="chosen")
            rooms.add(card.destination.address.room_id)
    return rooms
