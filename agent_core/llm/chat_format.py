"""Turns our messages into a Chat Completions history that any server accepts."""

from collections.abc import Iterable, Mapping
from typing import Any

from agent_core.common.messages import Message

ChatMessages = list[dict[str, Any]]

INTERRUPTED_TEXT = "Interrupted before a result was recorded. It may or may not have taken effect."


def extend(
    turns: ChatMessages, messages: Iterable[Message], facts: Mapping[int, str], images: Mapping[str, str]
) -> ChatMessages:
    """Return `turns` with the messages added. `images` holds a data URL for each path to show.

    Every call gets exactly one result, right after it, and no two user turns follow each other.
    """
    turns = list(turns)
    unanswered: dict[str, dict[str, Any]] = {}
    for message in messages:
        shown = [images[path] for path in message.images if path in images]
        if message.role == "assistant":
            unanswered = {
                call.id: {"role": "tool", "tool_call_id": call.id, "content": INTERRUPTED_TEXT}
                for call in message.calls
            }
            turns += [_assistant(message), *unanswered.values()]
        elif message.role == "note":
            _add_user(turns, f"[{message.text}]", [])
        elif message.role == "user":
            recalled = [f"[Memory {number}: {facts[number]}]" for number in message.facts if number in facts]
            _add_user(turns, "\n".join([message.preface, *recalled, message.text]), shown)
        elif result := unanswered.pop(message.call_id, None):
            result["content"] = message.text
            if shown:  # only a user turn may hold an image
                _add_user(turns, f"[{', '.join(message.images)}]", shown)
    return turns


def _assistant(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": "assistant", "content": message.text}
    if message.calls:
        turn["content"] = message.text or None
        turn["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": c.arguments},
                **(c.extra if message.replay else {}),
            }
            for c in message.calls
        ]
    if message.replay:
        turn["replay"] = message.replay  # never sent as it is: see reasoning_replay.py
    return turn


def _add_user(turns: ChatMessages, text: str, image_urls: list[str]) -> None:
    earlier = turns.pop()["content"] if turns[-1]["role"] == "user" else ""
    content: str | ChatMessages
    if isinstance(earlier, str) and not image_urls:
        content = f"{earlier}\n\n{text}" if earlier else text
    else:
        content = [{"type": "text", "text": earlier}] if earlier and isinstance(earlier, str) else [*earlier]
        content.append({"type": "text", "text": text})
        content += [{"type": "image_url", "image_url": {"url": url}} for url in image_urls]
    turns.append({"role": "user", "content": content})
