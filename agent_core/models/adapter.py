"""Calls the LangChain chat class that a model's `use` names. A call here is one attempt."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langsmith import tracing_context
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from agent_core.models import faults
from agent_core.models.spec import Cause, ModelError, ModelSpec, Reply
from agent_core.models.stream import ReplyBuilder, text_of
from agent_core.models.thinking import Speech
from agent_core.models.wire import Wire

_THINKING = ("thinking", "redacted_thinking", "reasoning")


class AdaptedModel:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._model: BaseChatModel | None = None
        try:
            self._model = _load(spec)
        except ValidationError as error:  # whose own text quotes the arguments, the key among them
            self._problem = "; ".join(" ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        except Exception as error:  # noqa: BLE001 (one broken class must not stop the other models)
            self._problem = str(error)

    async def complete(
        self, messages: Wire, tools: Sequence[dict[str, Any]], on_text: Callable[[str, bool], None]
    ) -> Reply:
        if self._model is None:
            cause: Cause = "key" if "key" in self._problem.lower() else "unknown_model"
            raise ModelError(cause, f"{self._spec.use} could not be set up: {self._problem}")
        chunks: list[AIMessage] = []
        async with faults.deadlines(self._spec) as alive:
            builder = ReplyBuilder(Speech(on_text), alive)
            try:
                bound = self._model.bind_tools(to_jsonable_python(tools)) if tools else self._model
                with tracing_context(enabled=False):  # nothing goes to LangSmith, outside the graph either
                    async for chunk in bound.astream([self._message(turn) for turn in messages]):
                        chunks.append(chunk)
                        builder.add({"choices": [{"delta": {"content": chunk.content}}]})
                        if chunk.additional_kwargs or getattr(chunk, "tool_call_chunks", None):
                            alive()
                first, *rest = chunks
                builder.add(self._last_chunk(first + rest if rest else first))  # type: ignore[arg-type]
            except NotImplementedError as error:
                raise ModelError("refused", f"{self._spec.use} does not support tools") from error
            except Exception as error:  # each class has errors of its own
                raise _classify(error) from error
        return builder.build(self._spec, messages, tools)

    async def close(self) -> None:
        """LangChain has no way to close a model."""

    def _message(self, turn: dict[str, Any]) -> BaseMessage:
        plain = {key: value for key, value in turn.items() if key != "reasoning_content"}
        [message] = convert_to_messages([to_jsonable_python(plain)])  # a copy, which the class may change
        for call in turn.get("tool_calls", ())[:1]:
            if kept := to_jsonable_python(call.get("extra_content", {}).get(self._spec.use)):
                message.additional_kwargs |= kept["fields"]
                if kept["blocks"]:
                    text = text_of(turn["content"])
                    message.content = kept["blocks"] + ([{"type": "text", "text": text}] if text else [])
        return message

    def _last_chunk(self, message: AIMessage) -> dict[str, Any]:
        """All but the text, as a Chat Completions server would have sent it."""
        found: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if isinstance(message, AIMessageChunk):
            found = message.tool_call_chunks  # as written: LangChain would complete what was cut off
        calls = [
            {"index": index, "id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
            for index, call in enumerate(found)
        ]
        # Signed thinking has to go back with the calls that it led to.
        blocks = [
            part for part in message.content if isinstance(part, dict) and part.get("type") in _THINKING
        ]
        fields = {
            k: v for k, v in message.additional_kwargs.items() if k not in ("tool_calls", "function_call")
        }
        if calls and (blocks or fields):
            kept = to_jsonable_python({"blocks": blocks, "fields": fields}, bytes_mode="base64", fallback=str)
            calls[0]["extra_content"] = {self._spec.use: kept}
        reasons = (message.response_metadata.get(f"{key}_reason") for key in ("finish", "stop", "done"))
        cut_off = any(str(reason).lower() in ("length", "max_tokens") for reason in reasons)
        counts: Any = message.usage_metadata or {}
        return {
            "choices": [{"delta": {"tool_calls": calls}, "finish_reason": "length" if cut_off else "stop"}],
            "usage": {
                "prompt_tokens": counts.get("input_tokens"),
                "completion_tokens": counts.get("output_tokens"),
                "cached_tokens": counts.get("input_token_details", {}).get("cache_read"),
            },
        }


def _load(spec: ModelSpec) -> BaseChatModel:
    kind = pkgutil.resolve_name(spec.use)
    if not (isinstance(kind, type) and issubclass(kind, BaseChatModel)):
        raise TypeError("it is not a LangChain chat class")
    given = {"model": spec.model, "base_url": spec.base_url, "api_key": spec.api_key}
    arguments: dict[str, Any] = {name: value for name, value in given.items() if value}
    if "max_retries" in kind.model_fields:
        arguments["max_retries"] = 0
    return kind(**{**spec.options, **arguments})


def _classify(error: Exception) -> ModelError:
    words = str(error) or type(error).__name__
    for source in (error, error.__cause__):
        response = getattr(source, "response", None)
        for holder, name in ((source, "status_code"), (source, "code"), (response, "status_code")):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return faults.classify(status, words, getattr(response, "headers", {}))
    return faults.classify(None, words, {})
