"""Makes an outbox row into the messages that a platform can take."""

from dataclasses import replace

from agent_core.outbox.outbox import OutboxMessage
from channels.base import Capabilities
from channels.markdown import escape
from channels.messages import Button, OutboundMessage, User
from channels.split import split

MENTIONS_RESERVED_LENGTH = 600


def compose(row: OutboxMessage, text: str, abilities: Capabilities) -> list[OutboundMessage]:
    """The same posts each time, so that a row can go on from the part at which it stopped."""
    buttons, per_card = tuple(Button(*button) for button in row.buttons), abilities.buttons_per_card
    listed = ""
    if per_card and len(buttons) > 1:  # a card cuts labels short
        listed = "\n\n" + "\n".join(f"- {escape(button.label)}" for button in buttons)
    limit = abilities.text_limit - MENTIONS_RESERVED_LENGTH * bool(row.mentions)
    posts = [OutboundMessage(part) for part in split(text + listed, limit, abilities.measure)]
    if posts and row.mentions:
        posts[-1] = replace(posts[-1], mentions=tuple(User(*mention) for mention in row.mentions))
    if per_card:
        title = text.strip().rpartition("\n")[2][:200]
        posts += (
            OutboundMessage(title, buttons=buttons[n : n + per_card])
            for n in range(0, len(buttons), per_card)
        )
    elif posts and buttons:
        posts[-1] = replace(posts[-1], buttons=buttons)
    return [
        replace(
            post,
            key=f"{row.key}-{n}",
            reply_to="" if n and abilities.replies_quote else row.destination.reply_to,
        )
        for n, post in enumerate(posts)
    ]
