"""Claude's signed thinking, which is bound to its model and to everything that came before it."""

from __future__ import annotations

import hashlib
import json

from .model_cache import as_blocks, unmarked
from .model_records import Json, Refusal, Request
from .model_seal import seal, unseal

THOUGHTS = ("thinking", "redacted_thinking")
BINDING_BETA = "thinking-binding-controls-2026-08-01"


def signed(request: Request, thought: str) -> Json:
    """The thinking block that begins the answer to this request."""
    shown = "" if (request.body.get("thinking") or {}).get("display") == "omitted" else thought
    earlier, prefix = _walk(request.body)
    previous = _digest(earlier[-1][1]) if earlier else ""
    signature = seal(json.dumps([thought, request.model, prefix, previous]), shown)
    return {"type": "thinking", "thinking": shown, "signature": signature}


def readable(request: Request, bound: bool) -> dict[str, str]:
    """The thoughts that reach the model, by their signatures. Another model's are silently dropped.

    With ``bound``, the system text, the tools and the messages before a block must not have changed, and no
    block between two others may be missing.
    """
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    if binding and BINDING_BETA not in request.headers.get("anthropic-beta", ""):
        raise Refusal("thinking.block_binding: Extra inputs are not permitted")
    thoughts, previous, broken = {}, "", False
    for where, block, prefix in _walk(request.body)[0]:
        invalid = f"{where}: Invalid `signature` in `thinking` block"
        opened = unseal(block.get("signature", ""), block.get("thinking", ""))
        if opened is None:
            raise Refusal(invalid)
        thought, model, its_prefix, its_previous = json.loads(opened)
        if model == request.model:
            broken |= bound and (its_prefix != prefix or previous not in ("", its_previous))
            if not broken:
                thoughts[block["signature"]] = thought
            elif binding.get("prefix_mismatch_behavior") != "drop_block":
                raise Refusal(
                    f"{invalid}. The block is bound to a different conversation. Remove the block, or set "
                    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
                )
        previous = _digest(block)
    return thoughts


def _walk(body: Json) -> tuple[list[tuple[str, Json, str]], str]:
    """Each thinking block with its place and a hash of what precedes it, and the hash of the whole."""
    head = [*(body.get("tools") or []), *as_blocks(body.get("system"))]
    prefix, found = _digest([unmarked(block) for block in head]), []
    for index, message in enumerate(body["messages"]):
        for number, block in enumerate(as_blocks(message["content"])):
            if block["type"] in THOUGHTS:
                found.append((f"messages.{index}.content.{number}", block, prefix))
            else:
                prefix = _digest([prefix, message["role"], unmarked(block)])
    return found, prefix


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
