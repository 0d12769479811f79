"""Claude's prompt cache. Nothing in it expires, and four characters are a token."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator

from .model_records import Json

LOOK_BACK = 20  # positions that a breakpoint checks, its own among them


class PromptCache:
    def __init__(self) -> None:
        self.least_tokens = 1024  # a shorter prefix is silently not cached
        self._written: set[bytes] = set()

    def use(self, body: Json) -> Json:
        """Reads the longest prefix that a breakpoint finds, writes the rest, and returns the usage."""
        running, size, prefixes = hashlib.sha256(str(body.get("model")).encode()), 0, []
        settings = json.dumps([body.get("thinking"), body.get("tool_choice")])
        for place, block in blocks(body):
            text = json.dumps(unmarked(block))
            running.update(f"{place}{settings if place.startswith('messages') else ''}{text}".encode())
            size += len(text)
            prefixes.append((running.digest(), size // 4))
        marks = breakpoints(body)
        seen = (prefix for at in marks for prefix in prefixes[max(0, at + 1 - LOOK_BACK) : at + 1])
        read = cached = max((tokens for key, tokens in seen if key in self._written), default=0)
        written = {"5m": 0, "1h": 0}
        for at, mark in marks.items():
            key, tokens = prefixes[at]
            if tokens >= self.least_tokens:
                self._written.add(key)
                written[mark.get("ttl", "5m")] += max(0, tokens - cached)
                cached = max(cached, tokens)
        return {
            "input_tokens": size // 4 - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": count for ttl, count in written.items()},
        }


def as_blocks(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def blocks(body: Json) -> Iterator[tuple[str, Json]]:
    """Every block of the prompt with its place, in the order in which the model reads them."""
    yield from (("tools", tool) for tool in body.get("tools") or [])
    yield from (("system", block) for block in as_blocks(body.get("system")))
    for message in body["messages"]:
        yield from ((f"messages.{message['role']}", block) for block in as_blocks(message["content"]))


def breakpoints(body: Json) -> dict[int, Json]:
    """Each ``cache_control`` by the position of its block. The request's own falls on the last block."""
    marks, at = {}, -1
    for at, (_, block) in enumerate(blocks(body)):
        for part in (*as_blocks(block.get("content")), block):
            if part.get("cache_control"):
                marks[at] = part["cache_control"]
    if body.get("cache_control") and at >= 0:
        marks.setdefault(at, body["cache_control"])
    return marks


def unmarked(block: Json) -> Json:
    bare = {key: block[key] for key in sorted(block) if key != "cache_control"}
    if "content" in bare:
        bare["content"] = [unmarked(part) for part in as_blocks(bare["content"])]
    return bare
