"""Calls a LangChain chat class: the one that a model's `use` names, or that of a subclass here."""

import json
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langsmith import tracing_context
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from agent_core.llm import errors
from agent_core.llm.answer_filter import AnswerFilter
from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.endpoints import CONNECT_TIMEOUT_SECONDS
from agent_core.llm.reply_builder import ReplyBuilder, text_of
from agent_core.llm.spec import ModelError, ModelReply, ModelSpec

Json = dict[str, Any]

CALL_PLACEHOLDER = {"type": "call"}  # among a turn's stored blocks, the place of its next call
HTTP_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)  # our own deadlines cover the rest

_THINKING = ("thinking", "redacted_thinking", "reasoning")


class LangChainApi:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.options = spec, dict(spec.options)
        self._built: tuple[Json, BaseChatModel] | None = None

    async def send(self, body: Json, on_text: Callable[[str, bool], None]) -> ModelReply:
        model = self._model({key: value for key, value in body.items() if key not in ("messages", "tools")})
        messages, tools = (
            to_jsonable_python(body["messages"]),
            body.get("tools", ()),
        )  # the class may edit them
        chunks: list[AIMessage] = []
        async with errors.enforce_timeouts(self.spec) as alive:
            builder = ReplyBuilder(AnswerFilter(on_text), alive)
            try:
                bound = model.bind_tools(to_jsonable_python(tools)) if tools else model
                with tracing_context(enabled=False):  # nothing goes to LangSmith, outside the graph either
                    async for chunk in bound.astream(self.translate(messages, has_tools=bool(tools))):
                        chunks.append(chunk)
                        builder.add({"choices": [{"delta": {"content": _words(chunk.content)}}]})
                        if (
                            chunk.content
                            or chunk.additional_kwargs
                            or getattr(chunk, "tool_call_chunks", None)
                        ):
                            alive()
                first, *rest = chunks
                whole: Any = first + rest if rest else first
                choice = {"delta": {"tool_calls": _calls(whole)}, "finish_reason": self.finish_reason(whole)}
                builder.add({"choices": [choice], "usage": self.usage(whole)})
            except NotImplementedError as error:
                raise ModelError("refused", f"{type(model).__name__} does not support tools") from error
            except Exception as error:  # each class has errors of its own
                raise _classify(error, began=bool(chunks)) from error
        reply = builder.build(self.spec, body["messages"], tools)
        kept = to_jsonable_python(self.replay(whole), bytes_mode="base64", fallback=str)
        return replace(reply, message=replace(reply.message, replay=kept))

    async def close(self) -> None:
        """LangChain has no way to close a model."""

    def build(self, options: Json) -> BaseChatModel:
        spec, kind = self.spec, pkgutil.resolve_name(self.spec.use)
        if not (isinstance(kind, type) and issubclass(kind, BaseChatModel)):
            raise TypeError("it is not a LangChain chat class")
        given = {"model": spec.model, "base_url": spec.base_url, "api_key": spec.api_key}
        arguments: Json = {name: value for name, value in given.items() if value}
        if "max_retries" in kind.model_fields:
            arguments["max_retries"] = 0
        return kind(**options | arguments)

    def translate(self, messages: ChatMessages, *, has_tools: bool) -> list[BaseMessage]:
        translated = []
        for turn in messages:
            blocks, fields = turn.pop("blocks", None), turn.pop("additional_kwargs", {})
            [message] = convert_to_messages([turn])
            message.additional_kwargs |= fields
            if blocks:
                text = text_of(turn["content"])
                message.content = blocks + ([{"type": "text", "text": text}] if text else [])
            translated.append(message)
        return translated

    def replay(self, message: AIMessage) -> Json:
        """Return what the model must get back with this turn. replay.py has the form."""
        blocks = [block for block in blocks_of(message) if block.get("type") in _THINKING]
        fields = {
            k: v for k, v in message.additional_kwargs.items() if k not in ("tool_calls", "function_call")
        }
        return {"blocks": blocks, "fields": {"additional_kwargs": fields}} if blocks or fields else {}

    def finish_reason(self, message: AIMessage) -> str:
        """Return the provider's word for how the reply ended. An empty one means that it broke off."""
        reasons = (message.response_metadata.get(f"{key}_reason") for key in ("finish", "stop", "done"))
        return str(next(filter(None, reasons), "stop"))

    def usage(self, message: AIMessage) -> Json:
        """Return the counts of tokens, in the form of Chat Completions."""
        counts: Any = message.usage_metadata or {}
        details = counts.get("input_token_details", {}).items()  # a name may begin with the service tier
        return {
            "prompt_tokens": counts.get("input_tokens"),
            "completion_tokens": counts.get("output_tokens"),
            "cached_tokens": sum(count for name, count in details if name.endswith("cache_read")),
            "cache_creation_input_tokens": sum(n for name, n in details if name.endswith("cache_creation")),
        }

    def _model(self, options: Json) -> BaseChatModel:
        """The model is built again only when a quirk has changed its options."""
        if self._built is None or self._built[0] != options:
            try:
                self._built = options, self.build(dict(options))
            except Exception as error:  # noqa: BLE001 (one broken class must not stop the other models)
                problem = str(error)
                if isinstance(error, ValidationError):  # its own text quotes the arguments, and so the key
                    problem = "; ".join(" ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
                detail = f"{self.spec.use or self.spec.name} could not be set up: {problem}"
                raise ModelError("key" if "key" in problem.lower() else "unknown_model", detail) from None
        return self._built[1]


def open_http_client() -> httpx2.AsyncClient:
    """It has no cap on connections, because the pool has that."""
    return httpx2.AsyncClient(timeout=HTTP_TIMEOUT, limits=httpx2.Limits(max_keepalive_connections=100))


def blocks_of(message: AIMessage) -> list[Json]:
    return [block for block in message.content if isinstance(block, dict)]


def assistant_blocks(turn: Json, call_block: Callable[[Json], Json]) -> list[str | Json]:
    """Lay a turn out in the order in which the model wrote it. `call_block` translates one call."""
    text = text_of(turn["content"])
    stored = turn.get("blocks") or ([{"type": "text", "text": text}] if text else [])
    calls = map(call_block, turn.get("tool_calls", ()))
    blocks = [next(calls, None) if block == CALL_PLACEHOLDER else block for block in stored]
    return [*filter(None, blocks), *calls]


def _words(content: str | list[Any]) -> str:
    if isinstance(content, str):
        return content
    return text_of(content) + "".join(part.get("refusal", "") for part in content if isinstance(part, dict))


def _calls(message: AIMessage) -> list[Json]:
    found: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if isinstance(message, AIMessageChunk):
        found = message.tool_call_chunks  # as written: LangChain would complete what was cut off
    return [
        {"index": index, "id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
        for index, call in enumerate(found)
    ]


def _classify(error: Exception, *, began: bool) -> ModelError:
    body = getattr(error, "body", None)
    words = json.dumps(body, ensure_ascii=False) if isinstance(body, dict) else str(body or error)
    for source in (error, error.__cause__):
        response = getattr(source, "response", None)
        for holder, name in ((source, "status_code"), (source, "code"), (response, "status_code")):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return errors.classify(status, words, getattr(response, "headers", {}))
    if type(error) is ValueError and not began and "not supported" in words:  # said by the class itself
        return ModelError("refused", words)
    return errors.classify(None, words or type(error).__name__, {})
