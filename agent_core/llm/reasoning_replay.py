"""Sends a model's reasoning back to that model, and to no other.

A message's `replay` has these keys:

- `source`: the API, the model and the server that wrote it.
- `fields`: what to add to the turn as it is, such as `reasoning_content`.
- `blocks`: the turn's signed or encrypted reasoning, its text and the places of its calls, in their order.
- `restarts`: true if the provider refused the reasoning of earlier turns, which is then not sent again.
"""

import itertools
from dataclasses import replace
from typing import Any

from yarl import URL

from agent_core.common.messages import Message
from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.spec import ModelSpec


def source_of(spec: ModelSpec, api: str) -> str:
    """Return the string that identifies the API, model and server that wrote a message."""
    return f"{api} {spec.model} {URL(spec.base_url).host_port_subcomponent or ''}"


def mark_source(message: Message, source: str, *, restarts: bool) -> Message:
    """Record who wrote a message, if it has anything that must go back."""
    if not (message.replay or restarts or any(call.extra for call in message.calls)):
        return message
    return replace(message, replay=message.replay | {"source": source, "restarts": restarts})


def restore_reasoning(messages: ChatMessages, source: str) -> ChatMessages:
    """Put the reasoning of `source` into its turns, and take that of other models out."""
    turns, stale = list(messages), False
    for position in reversed(range(len(turns))):
        if "replay" not in turns[position]:
            continue
        turn = turns[position] = dict(turns[position])
        replay = turn.pop("replay")
        if replay.get("source") == source:
            turn |= replay.get("fields", {})
            if stale:
                turn.pop("reasoning_details", None)
            elif "blocks" in replay:
                turn["blocks"] = replay["blocks"]
            stale = stale or replay["restarts"]
        elif "tool_calls" in turn:
            turn["tool_calls"] = [
                {key: value for key, value in call.items() if key != "extra_content"}
                for call in turn["tool_calls"]
            ]
    return turns


def merge_reasoning_details(deltas: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the streamed pieces of OpenRouter's `reasoning_details` into whole entries."""
    entries: list[dict[str, Any]] = []
    for (kind, _), group in itertools.groupby(deltas, lambda delta: (delta.get("type"), delta.get("index"))):
        if not (key := {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(kind))):
            entries += group
            continue
        pieces = list(group)
        entry = {name: value for piece in pieces for name, value in piece.items() if value not in (None, "")}
        entries.append(entry | {key: "".join(str(piece.get(key) or "") for piece in pieces)})
    return entries
