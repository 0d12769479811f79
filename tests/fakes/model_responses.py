"""The fake model's Responses API. It keeps nothing, so it finds no item and no response by its id."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .model_chat import openai_error
from .model_records import Json, Refusal, Reply, Request, chat_call, halves, plain, text_of
from .model_seal import seal, unseal

ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
INPUT_PARTS = ("input_text", "input_image", "input_file")
OUTPUT_PARTS = ("output_text", "refusal")


class Responses:
    name = "responses"
    last_bytes = b""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids

    def read(self, request: Request) -> None:
        body = request.body
        request.stored = body.get("store") is not False
        items = body.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        request.view = {"messages": _messages(request, items), "tools": _tools(body)}
        if earlier := body.get("previous_response_id"):
            message = f"Previous response with id '{earlier}' not found."
            raise Refusal(message, param="previous_response_id", code="previous_response_not_found")
        if not items:
            raise Refusal("Missing required parameter: 'input'.", param="input")
        for index in range(len(items)):
            _check_item(request, items, index)
        _check_pairs(items)

    def answer(self, request: Request, reply: Reply) -> Json:
        body, output = request.body, []
        if reply.reasoning:
            wanted = (body.get("reasoning") or {}).get("summary")
            summary = [{"type": "summary_text", "text": reply.reasoning}] if wanted else []
            sealed = seal(reply.reasoning, request.model)
            output.append(self._item("reasoning", summary=summary, encrypted_content=sealed))
        if reply.text or not (reply.tool_calls or reply.finish):
            part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
            phase = "commentary" if reply.tool_calls else "final_answer"
            output.append(self._item("message", role="assistant", content=[part], phase=phase))
        for call in reply.tool_calls:
            call_id = f"call_{next(self._ids)}"
            output.append(
                self._item("function_call", call_id=call_id, name=call.name, arguments=call.written)
            )
        if reply.finish and output and "status" in output[-1]:
            output[-1]["status"] = "incomplete"
        read = request.size // 4
        return {
            "id": f"resp_{next(self._ids)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "status": "incomplete" if reply.finish else "completed",
            "error": None,
            "incomplete_details": {"reason": reply.finish} if reply.finish else None,
            "output": output,
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": [{"strict": True, **tool} for tool in body.get("tools") or []],
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.tokens,
                "output_tokens_details": {"reasoning_tokens": len(reply.reasoning) // 4},
                "total_tokens": read + reply.tokens,
            },
        }

    def _item(self, kind: str, **fields: object) -> Json:
        status = {} if kind == "reasoning" else {"status": "completed"}
        return {"id": f"{ID_PREFIXES[kind]}_{next(self._ids)}", "type": kind, **status, **fields}

    def events(self, request: Request, reply: Reply, whole: Json) -> tuple[list[Json], list[Json]]:
        """The events that carry the answer, and the one that ends it."""
        begun = {**whole, "status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events = [_event("created", response=begun), _event("in_progress", response=begun)]
        for index, item in enumerate(whole["output"]):
            events += (event | {"output_index": index} for event in _item_events(item, reply))
        events.append(_event(whole["status"], response=whole))
        events = [event | {"sequence_number": number} for number, event in enumerate(events)]
        return events[:-1], events[-1:]

    def error(self, refusal: Refusal) -> Json:
        return openai_error(refusal)


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


def _item_events(item: Json, reply: Reply) -> Iterator[Json]:
    at: Json = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        unfinished = halves(item["encrypted_content"])[0]  # the SDK warns that only the last one is whole
        yield _event("output_item.added", item=item | {"summary": [], "encrypted_content": unfinished})
        for index, part in enumerate(item["summary"]):
            at["summary_index"] = index
            yield _event("reasoning_summary_part.added", **at, part=part | {"text": ""})
            for piece in reply.pieces(part["text"]):
                yield _event("reasoning_summary_text.delta", **at, delta=piece)
            yield _event("reasoning_summary_text.done", **at, text=part["text"])
            yield _event("reasoning_summary_part.done", **at, part=part)
    elif item["type"] == "message":
        [part], at["content_index"] = item["content"], 0
        yield _event("output_item.added", item=item | {"status": "in_progress", "content": []})
        yield _event("content_part.added", **at, part=part | {"text": ""})
        for piece in reply.pieces(part["text"]):
            yield _event("output_text.delta", **at, delta=piece, logprobs=[])
        yield _event("output_text.done", **at, text=part["text"], logprobs=[])
        yield _event("content_part.done", **at, part=part)
    else:
        yield _event("output_item.added", item=item | {"status": "in_progress", "arguments": ""})
        for piece in halves(item["arguments"]):
            yield _event("function_call_arguments.delta", **at, delta=piece)
        yield _event("function_call_arguments.done", **at, arguments=item["arguments"])
    yield _event("output_item.done", item=item)


def _kind(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _from_the_model(item: Json) -> bool:
    return _kind(item) in ("reasoning", "function_call") or item.get("role") == "assistant"


def _check_item(request: Request, items: list[Json], index: int) -> None:
    item, where = items[index], f"input[{index}]"
    kind, name, sealed = _kind(item), item.get("id"), item.get("encrypted_content")
    if name and not name.startswith(prefix := ID_PREFIXES.get(kind, "")):
        message = f"Invalid '{where}.id': '{name}'. Expected an ID that begins with '{prefix}'."
        raise Refusal(message, param=f"{where}.id", code="invalid_value")
    if kind == "item_reference" or (kind == "reasoning" and not sealed):
        why = (
            " Items are not persisted when `store` is set to false. Try again with `store` set to true, "
            "or remove this item from your input."
        )
        raise Refusal(f"Item with id '{name}' not found.{'' if request.stored else why}", 404, "input")
    if kind == "reasoning":
        if unseal(sealed, request.model) is None:
            raise Refusal(
                f"The encrypted content for item {name} could not be verified. "
                "Reason: Encrypted content could not be decrypted or parsed.",
                code="invalid_encrypted_content",
            )
        if index + 1 == len(items) or not _from_the_model(items[index + 1]):
            message = f"Item '{name}' of type 'reasoning' was provided without its required following item."
            raise Refusal(message, param="input")
    if kind == "message" and isinstance(item["content"], list):
        allowed = OUTPUT_PARTS if item["role"] == "assistant" else INPUT_PARTS
        for number, part in enumerate(item["content"]):
            if part["type"] not in allowed:
                message = f"Invalid value: '{part['type']}'. Supported values are: {str(allowed)[1:-1]}."
                raise Refusal(message, param=f"{where}.content[{number}]", code="invalid_value")


def _check_pairs(items: list[Json]) -> None:
    called, answered = [], set()
    for item in items:
        if _kind(item) == "function_call":
            called.append(item["call_id"])
        elif _kind(item) == "function_call_output":
            if item["call_id"] not in called:
                message = f"No tool call found for function call output with call_id {item['call_id']}."
                raise Refusal(message, param="input")
            answered.add(item["call_id"])
    for call_id in called:
        if call_id not in answered:
            raise Refusal(f"No tool output found for function call {call_id}.", param="input")


def _messages(request: Request, items: list[Json]) -> list[Json]:
    instructions = request.body.get("instructions")
    messages: list[Json] = [{"role": "system", "content": instructions}] if instructions else []
    for item in items:
        kind = _kind(item)
        if _from_the_model(item):
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            turn = messages[-1]
            if kind == "function_call":
                call = chat_call(item["call_id"], item["name"], item["arguments"])
                turn.setdefault("tool_calls", []).append(call)
            elif kind == "message":
                turn["content"] += text_of(item["content"])
            elif thought := unseal(item.get("encrypted_content") or "", request.model):
                turn["reasoning_content"] = turn.get("reasoning_content", "") + thought
        elif kind == "function_call_output":
            messages.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])}
            )
        elif kind == "message":
            role = "system" if item["role"] == "developer" else item["role"]
            messages.append({"role": role, "content": _content(item["content"])})
    return messages


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else plain([_part(part) for part in content])


def _part(part: Json) -> Json:
    if part["type"] == "input_image":
        return {"type": "image_url", "image_url": {"url": part.get("image_url")}}
    return {"type": "text", "text": part["text"]} if part["type"] == "input_text" else part


def _tools(body: Json) -> list[Json]:
    return [
        {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}
        for tool in body.get("tools") or []
    ]
