"""What Anthropic's Messages API refuses."""

from __future__ import annotations

import re

from .model_cache import as_blocks, blocks, breakpoints
from .model_records import Json, Refusal, Request
from .model_thinking import THOUGHTS

CALL_ID = "^[a-zA-Z0-9_-]+$"


def check(request: Request) -> None:
    body = request.body
    bearer = request.headers.get("Authorization", "").partition("Bearer ")[2]  # which the SDK now sends
    if not (bearer or request.headers.get("x-api-key")):
        raise Refusal("x-api-key header is required", 401)
    if not request.headers.get("anthropic-version"):
        raise Refusal("anthropic-version: header is required")
    for name in ("model", "max_tokens", "messages"):
        if body.get(name) is None:
            raise Refusal(f"{name}: Field required")
    if not body["messages"]:
        raise Refusal("messages: at least one message is required")
    _check_blocks(body)
    turns = joined(body["messages"])
    if turns[-1]["role"] == "assistant":
        raise Refusal(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )
    _check_pairs(turns)
    _check_breakpoints(body)
    if (body.get("thinking") or {}).get("type") == "enabled":
        _check_manual_thinking(body, turns)


def joined(messages: list[Json]) -> list[Json]:
    """The service makes one turn of neighbours with the same role."""
    turns: list[Json] = []
    for index, message in enumerate(messages):
        if not turns or turns[-1]["role"] != message["role"]:
            turns.append({"role": message["role"], "content": [], "index": index})
        turns[-1]["content"] += as_blocks(message["content"])
    return turns


def _check_blocks(body: Json) -> None:
    for block in as_blocks(body.get("system")):
        _check_text("system", block)
    for index, message in enumerate(body["messages"]):
        if not message["content"]:
            raise Refusal(
                f"messages.{index}: all messages must have non-empty content except for the optional "
                "final assistant message"
            )
        for number, block in enumerate(as_blocks(message["content"])):
            where = f"messages.{index}.content.{number}"
            _check_text("messages", block)
            if block["type"] == "tool_use" and not re.fullmatch(CALL_ID, block["id"]):
                raise Refusal(f"{where}.tool_use.id: String should match pattern '{CALL_ID}'")
            if block["type"] == "tool_use" and not isinstance(block["input"], dict):
                raise Refusal(f"{where}.tool_use.input: Input should be a valid dictionary")
            if block["type"] == "tool_result" and isinstance(block.get("content"), list):
                for part in block["content"]:
                    _check_text("messages", part)


def _check_text(where: str, block: Json) -> None:
    if block["type"] == "text" and not block["text"].strip():
        rule = "contain non-whitespace text" if block["text"] else "be non-empty"
        raise Refusal(f"{where}: text content blocks must {rule}")


def _check_pairs(turns: list[Json]) -> None:
    waiting: list[str] = []
    used: set[str] = set()
    for turn in turns:
        where, content = f"messages.{turn['index']}", turn["content"]
        for number, block in enumerate(content):
            if block["type"] != "tool_result":
                continue
            if block["tool_use_id"] not in waiting:
                raise Refusal(
                    f"{where}.content.{number}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{block['tool_use_id']}. Each `tool_result` block must have a corresponding `tool_use` "
                    "block in the previous message."
                )
            if all(earlier["type"] == "tool_result" for earlier in content[:number]):
                waiting.remove(block["tool_use_id"])
        if waiting:
            raise Refusal(
                f"messages.{turn['index'] - 1}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(waiting)}. Each `tool_use` block must have a corresponding "
                "`tool_result` block in the next message."
            )
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for call_id in waiting:
            if call_id in used:
                raise Refusal(f"{where}: `tool_use` ids must be unique")
            used.add(call_id)


def _check_breakpoints(body: Json) -> None:
    if (count := len(breakpoints(body))) > 4:
        raise Refusal(f"A maximum of 4 blocks with cache_control may be provided. Found {count}.")
    if any(block.get("type") in THOUGHTS and "cache_control" in block for _, block in blocks(body)):
        raise Refusal("thinking.cache_control: Extra inputs are not permitted")


def _check_manual_thinking(body: Json, turns: list[Json]) -> None:
    budget = body["thinking"]["budget_tokens"]
    if budget < 1024:
        raise Refusal("thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
    if body["max_tokens"] <= budget:
        raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
        raise Refusal("Thinking may not be enabled when tool_choice forces tool use.")
    loop = open_loop(turns)
    if loop and (found := loop[0]["content"][0]["type"]) not in THOUGHTS:
        raise Refusal(
            f"messages.{loop[0]['index']}.content.0.type: Expected `thinking` or `redacted_thinking`, but "
            f"found `{found}`. When `thinking` is enabled, a final `assistant` message must start with a "
            "thinking block (preceeding the lastmost set of `tool_use` and `tool_result` blocks)."
        )


def open_loop(turns: list[Json]) -> list[Json]:
    """The assistant's messages in the tool loop that this request continues. They count as one turn."""
    loop: list[Json] = []
    for turn in turns:
        if turn["role"] == "assistant":
            loop.append(turn)
        elif turn["role"] == "user" and not any(block["type"] == "tool_result" for block in turn["content"]):
            loop = []
    return loop
