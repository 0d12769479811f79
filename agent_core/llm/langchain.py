"""Calls a model through a LangChain chat class, such as the one that its `use` setting names."""

import contextlib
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

from agent_core.common import http_clients, proxies
from agent_core.llm import errors
from agent_core.llm.answer_filter import AnswerFilter
from agent_core.llm.attempt import Attempt, may_be_billed
from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.endpoints import CONNECT_TIMEOUT_SECONDS
from agent_core.llm.reply_builder import ReplyBuilder, text_of
from agent_core.llm.spec import ModelError, ModelReply, ModelSpec

Json = dict[str, Any]

CALL_PLACEHOLDER = {"type": "call"}  # among a turn's stored blocks, the place of its next call
HTTP_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)  # our own deadlines cover the rest

_THINKING = ("thinking", "redacted_thinking", "reasoning")
_CHAT_ONLY_OPTIONS = ("seed", "frequency_penalty", "presence_penalty")


class LangChainApi:
    """Calls one model through LangChain. Subclasses adapt it to a vendor's API."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.options = spec, dict(spec.options)
        self._built: tuple[Json, BaseChatModel] | None = None

    async def send(self, body: Json, attempt: Attempt) -> ModelReply:
        model = self._model({key: value for key, value in body.items() if key not in ("messages", "tools")})
        request = self.spec, body["messages"], body.get("tools", ())
        builder = ReplyBuilder(AnswerFilter(attempt.on_text), attempt.on_activity)
        chunks: list[AIMessage] = []
        whole = None
        try:
            async with errors.enforce_timeouts(self.spec, attempt):
                try:
                    await self._stream(model, body, attempt, builder, chunks)
                    whole = _joined(chunks)
                    choice = {
                        "delta": {"tool_calls": _calls(whole)},
                        "finish_reason": self.finish_reason(whole),
                    }
                    builder.add({"choices": [choice], "usage": self.usage(whole)})
                except NotImplementedError as error:
                    raise ModelError("refused", f"{type(model).__name__} does not support tools") from error
                except Exception as error:  # each class has errors of its own
                    raise _classify(error, began=bool(chunks)) from error
            reply = builder.build(*request)
        except BaseException as error:
            if chunks and whole is None:
                self._add_unfinished(builder, chunks)
            if builder.shows_work or attempt.is_thinking or may_be_billed(error, accepted=bool(chunks)):
                attempt.unfinished.append(builder.unfinished_usage(*request))
            raise
        replay = to_jsonable_python(self.replay(whole), bytes_mode="base64", fallback=str)
        return replace(reply, message=replace(reply.message, replay=replay))

    async def close(self) -> None:
        """Do nothing, because LangChain has no way to close a model."""

    def build(self, options: Json) -> BaseChatModel:
        """Create the LangChain model with these options."""
        spec, chat_class = self.spec, pkgutil.resolve_name(self.spec.use)
        if not (isinstance(chat_class, type) and issubclass(chat_class, BaseChatModel)):
            raise TypeError("it is not a LangChain chat class")
        given = {"model": spec.model, "base_url": spec.base_url, "api_key": spec.api_key}
        arguments: Json = {name: value for name, value in given.items() if value}
        if "max_retries" in chat_class.model_fields:
            arguments["max_retries"] = 0
        # In an embedded bot, the class would not find the proxy and the certificates in the environment.
        takes_client = "http_async_client" in chat_class.model_fields and "openai_proxy" not in options
        if takes_client and proxies.OWN_VARIABLES.get():
            arguments["http_async_client"] = http_clients.new_client(timeout=HTTP_TIMEOUT)
        return chat_class(**options | arguments)

    def translate(self, messages: ChatMessages, *, has_tools: bool) -> list[BaseMessage]:
        """Convert Chat Completions messages to LangChain messages."""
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
        """Return what the model must get back with this turn. reasoning_replay.py describes the format."""
        blocks = [block for block in blocks_of(message) if block.get("type") in _THINKING]
        fields = {
            k: v for k, v in message.additional_kwargs.items() if k not in ("tool_calls", "function_call")
        }
        return {"blocks": blocks, "fields": {"additional_kwargs": fields}} if blocks or fields else {}

    def finish_reason(self, message: AIMessage) -> str:
        """Return the provider's finish reason. An empty one means that the reply was interrupted."""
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

    async def _stream(
        self,
        model: BaseChatModel,
        body: Json,
        attempt: Attempt,
        builder: ReplyBuilder,
        chunks: list[AIMessage],
    ) -> None:
        """Read the reply into `chunks`, and pass its text on as it comes."""
        messages = to_jsonable_python(body["messages"])  # a copy, because the class may edit them
        tools = body.get("tools", ())
        bound = model.bind_tools(to_jsonable_python(tools)) if tools else model
        with tracing_context(enabled=False):  # nothing goes to LangSmith, outside the graph either
            async for chunk in bound.astream(self.translate(messages, has_tools=bool(tools))):
                chunks.append(chunk)
                builder.add({"choices": [{"delta": {"content": _visible_text(chunk.content)}}]})
                if chunk.content or chunk.additional_kwargs or getattr(chunk, "tool_call_chunks", None):
                    attempt.on_activity()
                    last = chunk.content[-1] if chunk.content else None
                    attempt.is_thinking = isinstance(last, dict) and last.get("type") in _THINKING

    def _add_unfinished(self, builder: ReplyBuilder, chunks: list[AIMessage]) -> None:
        """Give the builder the calls, thinking and counts of a stream that ended early, to be counted."""
        with contextlib.suppress(Exception):  # the chunks may be what failed; the text is counted anyway
            part = _joined(chunks)
            thinking = "".join(
                block.get("thinking", "") + "".join(each["text"] for each in block.get("summary", ()))
                for block in blocks_of(part)
            )
            delta = {"tool_calls": _calls(part), "reasoning": thinking}
            builder.add({"choices": [{"delta": delta}], "usage": self.usage(part)})

    def _model(self, options: Json) -> BaseChatModel:
        """Return the LangChain model, which is rebuilt only when a quirk has changed its options."""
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


class VendorApi(LangChainApi):
    """The base of the Responses and Messages clients, which own their HTTP connections."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.options = {key: value for key, value in spec.options.items() if key not in _CHAT_ONLY_OPTIONS}
        limits = httpx2.Limits(max_keepalive_connections=100)  # no connection limit: the pool has one
        self._http = http_clients.new_client(timeout=HTTP_TIMEOUT, limits=limits)

    async def close(self) -> None:
        await self._http.aclose()


def blocks_of(message: AIMessage) -> list[Json]:
    """Return a message's structured content blocks, without plain strings."""
    return [block for block in message.content if isinstance(block, dict)]


def assistant_blocks(turn: Json, call_block: Callable[[Json], Json]) -> list[str | Json]:
    """Return a turn's blocks in the order in which the model wrote them. `call_block` converts one call."""
    text = text_of(turn["content"])
    stored = turn.get("blocks") or ([{"type": "text", "text": text}] if text else [])
    calls = map(call_block, turn.get("tool_calls", ()))
    blocks = [next(calls, None) if block == CALL_PLACEHOLDER else block for block in stored]
    return [*filter(None, blocks), *calls]


def _joined(chunks: list[AIMessage]) -> Any:
    first, *rest = chunks
    return first + rest if rest else first


def _visible_text(content: str | list[Any]) -> str:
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
    text = json.dumps(body, ensure_ascii=False) if isinstance(body, dict) else str(body or error)
    for source in (error, error.__cause__):
        response = getattr(source, "response", None)
        for holder, name in ((source, "status_code"), (source, "code"), (response, "status_code")):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return errors.classify(status, text, getattr(response, "headers", {}))
    if type(error) is ValueError and not began and "not supported" in text:  # said by the class itself
        return ModelError("refused", text)
    classified = errors.classify(None, text or type(error).__name__, {})
    classified.is_from_provider = not any(isinstance(e, httpx2.HTTPError) for e in (error, error.__cause__))
    return classified
