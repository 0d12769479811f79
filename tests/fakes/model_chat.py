"""The fake model's Chat Completions API."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator

from .model_records import Json, Refusal, Reply, Request, ToolCall, chat_call, halves


class Chat:
    name = "chat"
    last_bytes = b"data: [DONE]\n\n"

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self.refuses_tools = False

    def read(self, request: Request) -> None:
        request.view = request.body
        if self.refuses_tools and request.tools and request.body.get("reasoning_effort") != "none":
            raise Refusal(
                f"Function tools with reasoning_effort are not supported for {request.model} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort "
                "to 'none'.",
                param="reasoning_effort",
            )
        if problem := history_problem(request.messages):
            raise Refusal(problem)

    def answer(self, request: Request, reply: Reply) -> Json:
        calls = [_wire_call(call, f"call_{next(self._ids)}") for call in reply.tool_calls]
        read, written = request.size // 4, len(reply.text + json.dumps(calls)) // 4 + 1
        message: Json = {"role": "assistant", "content": reply.text}
        if calls:
            message.update(content=reply.text or None, tool_calls=calls)
        finish = reply.finish or ("tool_calls" if calls else "stop")
        return {
            "id": f"chatcmpl-{next(self._ids)}",
            "created": int(time.time()),
            "model": request.model,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def events(self, request: Request, reply: Reply, whole: Json) -> tuple[list[Json], list[Json]]:
        """The chunks that carry the answer, and those that end it."""
        head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        [choice] = whole["choices"]

        def chunk(delta: Json, finish: str | None = None) -> Json:
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        ending = [chunk({}, choice["finish_reason"])]
        if (request.body.get("stream_options") or {}).get("include_usage"):
            ending.append({**head, "choices": [], "usage": whole["usage"]})
        return [chunk(delta) for delta in _deltas(reply, choice["message"].get("tool_calls", []))], ending

    def error(self, refusal: Refusal) -> Json:
        return openai_error(refusal)


def openai_error(refusal: Refusal) -> Json:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}}


def _wire_call(call: ToolCall, call_id: str) -> Json:
    extra = {"extra_content": {"google": {"thought_signature": call.signature}}} if call.signature else {}
    return chat_call(call_id, call.name, call.written) | extra


def _deltas(reply: Reply, calls: list[Json]) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    if reply.reasoning:
        yield {"reasoning_content": reply.reasoning}
    for piece in reply.pieces(reply.text):
        yield {"content": piece}
    for index, call in enumerate(calls):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def history_problem(messages: list[Json]) -> str | None:
    """Why the real API would refuse this conversation, if it would."""
    if not messages:
        return "'messages' must be a non-empty array."
    waiting: set[str] = set()
    for message in messages:
        if message.get("role") == "tool":
            if message.get("tool_call_id") not in waiting:
                return "A message with role 'tool' must respond to a preceding message with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {str(call.get("id")) for call in message.get("tool_calls") or []}
    if waiting:
        return (
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. These did not have response messages: {', '.join(sorted(waiting))}"
        )
    return None
