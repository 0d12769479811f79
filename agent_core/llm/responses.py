"""Calls OpenAI's Responses API through langchain-openai. The provider is asked to store nothing."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_openai import ChatOpenAI
from yarl import URL

from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.endpoints import headers
from agent_core.llm.langchain import (
    CALL_PLACEHOLDER,
    HTTP_TIMEOUT,
    Json,
    VendorApi,
    assistant_blocks,
    blocks_of,
)
from agent_core.llm.spec import ModelSpec


class _StatelessChatOpenAI(ChatOpenAI):
    """Sends the model's earlier words as plain messages.

    LangChain sends them as output items that lack the id and status which OpenAI's types require. It has no
    public hook for this, so a private method is overridden. A test fails if that moves.
    """

    def _get_request_payload(self, *args: Any, **kwargs: Any) -> Json:
        payload = super()._get_request_payload(*args, **kwargs)
        for item in payload["input"]:
            if item.get("role") == "assistant":
                item["content"] = "".join(part["text"] for part in item["content"])
        return payload


class ResponsesApi(VendorApi):
    """Calls one model on the Responses API."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.options = {"include": ["reasoning.encrypted_content"], **self.options}
        if "reasoning" in self.options and (effort := self.options.pop("reasoning_effort", None)):
            self.options["reasoning"] = {"effort": effort, **self.options["reasoning"]}

    def build(self, options: Json) -> BaseChatModel:
        url = URL(self.spec.base_url)
        if deployment := re.fullmatch(r"(.*/openai)/deployments/[^/]+", url.path):
            url = url.with_path(f"{deployment[1]}/v1")  # Azure serves this API there, with no version
        own_headers = {
            k: v for k, v in headers(self.spec).items() if k not in ("authorization", "user-agent")
        }
        fixed: Json = {
            "model": self.spec.model,
            "base_url": str(url.with_query(None)),
            "default_query": dict(url.query),
            "api_key": self.spec.api_key or "none",
            "default_headers": own_headers | options.get("default_headers", {}),
            "http_async_client": self._http,
            "timeout": HTTP_TIMEOUT,
            "stream_chunk_timeout": None,
            "max_retries": 0,
            "use_responses_api": True,
            "output_version": "responses/v1",
            "store": False,
        }
        return _StatelessChatOpenAI(**options | fixed)

    def translate(self, messages: ChatMessages, *, has_tools: bool) -> list[BaseMessage]:
        return convert_to_messages(
            AIMessage(assistant_blocks(turn, _call_item)) if turn["role"] == "assistant" else turn
            for turn in messages
        )

    def replay(self, message: AIMessage) -> Json:
        """Keep the encrypted reasoning and each text's `phase`, without which the model works worse."""
        blocks: list[Json] = []
        for block in blocks_of(message):
            if block["type"] == "reasoning" and block.get("encrypted_content"):
                summary = [
                    {"type": "summary_text", "text": part["text"]} for part in block.get("summary", ())
                ]
                blocks.append(
                    {key: block[key] for key in ("type", "id", "encrypted_content")} | {"summary": summary}
                )
            elif block["type"] == "text" and block["text"]:
                blocks.append({key: block[key] for key in ("type", "text", "phase") if key in block})
            elif block["type"] == "function_call":
                blocks.append(CALL_PLACEHOLDER)
        needed = any(block["type"] == "reasoning" or "phase" in block for block in blocks)
        has_output = any(block["type"] != "reasoning" for block in blocks)  # reasoning alone is refused
        return {"blocks": blocks} if needed and has_output else {}

    def finish_reason(self, message: AIMessage) -> str:
        metadata = message.response_metadata
        return str((metadata.get("incomplete_details") or {}).get("reason") or metadata.get("status") or "")


def _call_item(call: Json) -> Json:
    return {"type": "function_call", "call_id": call["id"], **call["function"]}
