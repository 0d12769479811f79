"""Calls Anthropic's Messages API through langchain-anthropic, with the prompt cache on."""

import json
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.endpoints import anthropic_root
from agent_core.llm.langchain import CALL_PLACEHOLDER, Json, VendorApi, assistant_blocks, blocks_of
from agent_core.llm.spec import ModelSpec

MAX_OUTPUT_TOKENS = 32_000  # LangChain allows a model that it does not know only 4,096

_KEPT_KEYS = {
    "thinking": ("type", "thinking", "signature"),
    "redacted_thinking": ("type", "data"),
    "text": ("type", "text"),
}


class _CountingChatAnthropic(ChatAnthropic):
    """Keeps the counts of `message_start` too. LangChain drops them, and some servers give no others.

    It has no public hook for this, so a private method is overridden. A test fails if that moves.
    """

    def _make_message_chunk_from_anthropic_event(self, event: Any, **how: Any) -> Any:
        chunk, block_start = super()._make_message_chunk_from_anthropic_event(event, **how)
        if chunk is not None and (counts := getattr(getattr(event, "message", event), "usage", None)):
            chunk.response_metadata["counts"] = [counts.model_dump()]
        return chunk, block_start


class MessagesApi(VendorApi):
    """Calls one model on Anthropic's Messages API."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if "max_completion_tokens" in self.options:
            self.options["max_tokens"] = self.options.pop("max_completion_tokens")
        self.options.setdefault("max_tokens", min(MAX_OUTPUT_TOKENS, spec.context_window // 4))

    def build(self, options: Json) -> BaseChatModel:
        extra = dict(options.pop("extra_body", {}))
        if "thinking" in extra:
            options["thinking"] = extra.pop("thinking")
        if extra:
            options["model_kwargs"] = options.get("model_kwargs", {}) | {"extra_body": extra}
        key = self.spec.api_key or "none"
        fixed: Json = {
            "model": self.spec.model,
            "base_url": anthropic_root(self.spec),
            "api_key": key,
            # The SDK sends only a bearer token, and some servers with this API read only the older header.
            "default_headers": {"x-api-key": key} | options.get("default_headers", {}),
            "stream_chunk_timeout": None,
            "max_retries": 0,
        }
        connection: Json = {} if "anthropic_proxy" in options else {"http_async_client": self._http}
        return _CountingChatAnthropic(**options | fixed | connection)

    def translate(self, messages: ChatMessages, *, has_tools: bool) -> list[BaseMessage]:
        translated: list[BaseMessage] = []
        for turn in messages:
            if turn["role"] == "assistant":
                translated.append(AIMessage(assistant_blocks(turn, _tool_use)))
            elif turn["role"] == "system":
                translated.append(SystemMessage(_parts(turn["content"])))
            elif translated and isinstance(translated[-1], HumanMessage):
                translated[-1].content += _user_blocks(turn)  # type: ignore[operator]
            else:
                translated.append(HumanMessage(_user_blocks(turn)))
        if has_tools:  # a request without them, such as a summary, is made once, and a cache write costs more
            _mark_for_cache(translated)
        return translated

    def replay(self, message: AIMessage) -> Json:
        blocks: list[Json] = []
        for block in blocks_of(message):
            if block["type"] == "tool_use":
                blocks.append(CALL_PLACEHOLDER)
            elif all(key in block for key in _KEPT_KEYS.get(block["type"], ("",))):
                blocks.append({key: block[key] for key in _KEPT_KEYS[block["type"]]})
        thinks = ["thinking" in block["type"] for block in blocks]
        return {"blocks": blocks} if any(thinks) and not all(thinks) else {}

    def finish_reason(self, message: AIMessage) -> str:
        return str(message.response_metadata.get("stop_reason") or "")

    def usage(self, message: AIMessage) -> Json:
        def count(name: str) -> int:
            return max(
                (each.get(name) or 0 for each in message.response_metadata.get("counts", ())), default=0
            )

        cached, stored = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
        return {
            "prompt_tokens": count("input_tokens") + cached + stored,
            "completion_tokens": count("output_tokens"),
            "cached_tokens": cached,
            "cache_creation_input_tokens": stored,
        }


def _mark_for_cache(messages: list[BaseMessage]) -> None:
    """Put cache breakpoints after the system text, and after the last two user turns.

    The last turn's breakpoint writes the cache, and the one before it reads what the previous step wrote. The
    provider would find that by itself, but it looks only 20 blocks back, and parallel calls can add more.
    """
    system = [message for message in messages[:1] if isinstance(message, SystemMessage)]
    for message in system + [message for message in messages if isinstance(message, HumanMessage)][-2:]:
        message.content[-1]["cache_control"] = {"type": "ephemeral"}  # type: ignore[index]


def _parts(content: str | ChatMessages | None) -> list[str | Json]:
    """Return the content as parts, without blank text parts, which the API refuses."""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    filled: list[str | Json] = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    return filled or [{"type": "text", "text": "(empty)"}]


def _user_blocks(turn: Json) -> list[str | Json]:
    if turn["role"] == "user":
        return _parts(turn["content"])
    return [{"type": "tool_result", "tool_use_id": turn["tool_call_id"], "content": _parts(turn["content"])}]


def _tool_use(call: Json) -> Json:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
