"""Builds Feishu's cards and text messages, and measures their size once sent."""

import re

from channels.feishu.api import Json, to_json
from channels.feishu.markup import escape_plain_text, render
from channels.markdown import parse_blocks
from channels.mentions import mention_name
from channels.messages import Button, OutboundMessage, Place, User

# A request may have 30 KB. The rest is for the card around the text, and its buttons.
MAX_TEXT_BYTES = 24_000
MAX_TABLES = 3
TEXT_ELEMENT = "text"
OPEN_ID = re.compile(r"ou_\w+", re.ASCII)


def measure(markdown: str) -> int:
    """Return the bytes after both layers of JSON, in the larger of the two forms.

    A table counts as its share of the limit.
    """
    forms = (render(markdown), escape_plain_text(markdown))
    size = max(len(to_json(to_json(form)).encode(errors="replace")) for form in forms)
    tables = "|" in markdown and sum(token.type == "table_open" for token in parse_blocks(markdown))
    return max(size, tables * MAX_TEXT_BYTES // MAX_TABLES)


def content(place: Place, post: OutboundMessage) -> tuple[str, Json]:
    """Return a message's type and content."""
    if post.plain and not post.buttons:
        line = " ".join(_mention(user, '<at user_id="{id}">{name}</at>') for user in post.mentions)
        return "text", {"text": escape_plain_text(post.text) + (line and f"\n\n{line}")}
    return "interactive", card(place, post)


def card(place: Place, post: OutboundMessage, *, streaming: bool = False) -> Json:
    text: Json = {"tag": "markdown", "element_id": TEXT_ELEMENT, "content": render(post.text)}
    if post.plain:
        text = {"tag": "div", "text": {"tag": "plain_text", "content": post.text}}
    line = " ".join(_mention(user, "<at id={id}></at>") for user in post.mentions)
    mentions = [{"tag": "markdown", "content": line}] if line else []
    preview = " ".join(re.sub(r"[<>*`#|]", "", post.text[:300]).split())[:80]  # for the list of chats
    return {
        "schema": "2.0",
        "config": {
            "update_multi": True,
            "streaming_mode": streaming,
            "enable_forward": not post.buttons,
            "summary": {"content": preview},
        },
        "body": {"elements": [text, *mentions, *(_button(place, button) for button in post.buttons)]},
    }


def _mention(user: User, tag: str) -> str:
    """Format a mention. Only an open id goes into a tag, because "all" would notify everybody."""
    return (tag if OPEN_ID.fullmatch(user.id) else "@{name}").format(id=user.id, name=mention_name(user))


def _button(place: Place, button: Button) -> Json:
    """Build a button.

    Its value holds the place, because a click does not report the kind of chat, the topic, or the id by which
    the chat was addressed.
    """
    value = {"action": button.action, "chat": place.chat, "thread": place.thread, "private": place.private}
    return {
        "tag": "button",
        "text": {"tag": "plain_text", "content": button.label[:100]},
        "behaviors": [{"type": "callback", "value": value}],
    }
