"""The fake model's Messages API, which is Anthropic's."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .model_cache import PromptCache, as_blocks
from .model_messages_rules import check, joined, open_loop
from .model_records import Json, Refusal, Reply, Request, ToolCall, chat_call, halves, plain, text_of
from .model_thinking import readable, signed

ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Messages:
    name = "anthropic"
    last_bytes = b""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self.cache = PromptCache()
        self.binds_thinking = True

    def read(self, request: Request) -> None:
        body, thoughts = request.body, {}
        try:
            check(request)
            thoughts = readable(request, self.binds_thinking)
        finally:  # a test may look at a request that was refused
            request.view = {"messages": list(_messages(body, thoughts)), "tools": _tools(body)}

    def answer(self, request: Request, reply: Reply) -> Json:
        body, content, thought = request.body, [], reply.reasoning
        thinking = body.get("thinking") or {}
        if thinking.get("type") == "enabled" and not open_loop(joined(body["messages"])):
            thought = thought or "Let me think."  # with a budget, every turn begins with thinking
        if thought:
            content.append(signed(request, thought))
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for call in reply.tool_calls:
            call_id = f"toolu_{next(self._ids)}"
            content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": _input(call)})
        return {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": reply.finish or ("tool_use" if reply.tool_calls else "end_turn"),
            "stop_sequence": None,
            "usage": self.cache.use(body) | {"output_tokens": reply.tokens},
        }

    def events(self, request: Request, reply: Reply, whole: Json) -> tuple[list[Json], list[Json]]:
        """The events that carry the answer, and those that end it."""
        usage, calls = whole["usage"], iter(reply.tool_calls)
        begun = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            empty, deltas = _deltas(block, reply, calls)
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            events.append({"type": "content_block_stop", "index": index})
        totals = {key: count for key, count in usage.items() if key != "cache_creation"}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return events, [{"type": "message_delta", "delta": stop, "usage": totals}, {"type": "message_stop"}]

    def error(self, refusal: Refusal) -> Json:
        usual = "api_error" if refusal.status >= 500 else "invalid_request_error"
        error = {"type": ERROR_TYPES.get(refusal.status, usual), "message": refusal.message}
        return {"type": "error", "error": error, "request_id": f"req_{next(self._ids)}"}


def model_list(names: list[str]) -> Json:
    facts = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
    return {
        "data": [{"id": name, "display_name": name, **facts} for name in names],
        "has_more": False,
        "first_id": names[0] if names else None,
        "last_id": names[-1] if names else None,
    }


def _input(call: ToolCall) -> Json:
    """Only a stream can carry arguments that are not JSON."""
    try:
        return json.loads(call.written)
    except ValueError:
        return {}


def _deltas(block: Json, reply: Reply, calls: Iterator[ToolCall]) -> tuple[Json, list[Json]]:
    """The fields that are empty when a block starts, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in reply.pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in reply.pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"thinking": "", "signature": ""}, deltas
    written = next(calls).written
    pieces = ("",) if written == "{}" else ("", *halves(written))
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]


def _messages(body: Json, thoughts: dict[str, str]) -> Iterator[Json]:
    if body.get("system"):
        yield {"role": "system", "content": text_of(body["system"])}
    for message in body.get("messages") or []:
        parts, extra = [], {}
        for block in as_blocks(message["content"]):
            if block["type"] == "tool_result":
                content = plain([_part(part) for part in as_blocks(block.get("content"))])
                yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
            elif block["type"] == "tool_use":
                call = chat_call(block["id"], block["name"], json.dumps(block["input"]))
                extra.setdefault("tool_calls", []).append(call)
            elif thought := thoughts.get(block.get("signature", "")):
                extra["reasoning_content"] = extra.get("reasoning_content", "") + thought
            elif block["type"] != "thinking":
                parts.append(_part(block))
        if parts or extra:
            yield {"role": message["role"], "content": plain(parts), **extra}


def _part(block: Json) -> Json:
    if block["type"] == "image":
        source = block["source"]
        url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text", "text": block["text"]} if block["type"] == "text" else block


def _tools(body: Json) -> list[Json]:
    names = {"name": "name", "description": "description", "input_schema": "parameters"}
    return [
        {"type": "function", "function": {new: tool[old] for old, new in names.items() if old in tool}}
        for tool in body.get("tools") or []
    ]
