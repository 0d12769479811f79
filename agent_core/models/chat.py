"""Calls an OpenAI-compatible server. A call here is one attempt: the agent decides about another."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

import httpx2
import openai
from langchain_openai import ChatOpenAI

from agent_core.models.spec import Cause, ModelError, ModelSpec
from agent_core.models.stream import Reply, ReplyBuilder

IDLE_SECONDS = 300.0  # a local model can take minutes over its first token
TOTAL_SECONDS = 1800.0
CHECK_SECONDS = 90.0

_TOO_LONG = re.compile(
    r"context.{0,20}(length|window|size|long)|too many tokens|(prompt|input).{0,12}too long"
)
_UNPAID = re.compile(r"insufficient.(quota|balance|credit)|no balance|arrearage|余额不足")


class ChatModel(ChatOpenAI):
    """ChatOpenAI's arguments and client, fed with messages that are already in wire form."""

    spec: Any

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        arguments = {
            "timeout": httpx2.Timeout(IDLE_SECONDS, connect=15),
            **spec.options,
            "model": spec.model,
            "base_url": spec.base_url,
            "api_key": spec.api_key or "none",  # left empty, it would be read from the environment
            "spec": spec,
            "max_retries": 0,
            "http_async_client": openai.DefaultAioHttpClient(),
        }
        return cls(**arguments)

    async def complete(
        self, messages: list[dict[str, Any]], tools: Sequence[dict[str, Any]], on_text: Callable[[str], None]
    ) -> Reply:
        body = self._default_params
        body |= body.pop("extra_body", {})
        body |= {"messages": messages, "stream": True, "stream_options": {"include_usage": True}}
        if tools:
            body["tools"] = tools
        try:
            async with asyncio.timeout(TOTAL_SECONDS):
                response = await self.root_async_client.post(
                    "/chat/completions", body=body, cast_to=httpx2.Response, stream=True
                )
                try:
                    return await _read(self.spec, response, on_text)
                finally:
                    await response.aclose()
        except openai.APIStatusError as error:
            raise _classify(error) from error
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            raise ModelError("unavailable", str(cause) or type(cause).__name__) from error
        except TimeoutError as error:
            raise ModelError("unavailable", "it took too long") from error

    async def close(self) -> None:
        await self.root_async_client.close()


async def check_model(spec: ModelSpec) -> None:
    """Raises ModelError unless the model answers a short question."""
    model = ChatModel.of(spec)
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            await model.complete([{"role": "user", "content": "Reply with the word ok."}], (), lambda _: None)
    except TimeoutError:
        raise ModelError("unavailable", f"no answer came in {CHECK_SECONDS:g} s") from None
    finally:
        await model.close()


async def _read(spec: ModelSpec, response: httpx2.Response, on_text: Callable[[str], None]) -> Reply:
    builder = ReplyBuilder()
    if "application/json" in response.headers.get("content-type", ""):
        builder.take(await response.aread())
    else:
        async for data in response.aiter_bytes():
            if text := builder.feed(data):
                on_text(text)
    return builder.build(spec)


def _classify(error: openai.APIStatusError) -> ModelError:
    status, words = error.status_code, str(error.body).lower()
    detail = error.body.get("message") if isinstance(error.body, dict) else None
    cause: Cause
    if status == 402 or _UNPAID.search(words):
        cause = "billing"
    elif status in (401, 403):
        cause = "key"
    elif status == 404:
        cause = "unknown_model"
    elif status in (408, 409, 429) or status >= 500:
        cause = "unavailable"
    else:
        cause = "too_long" if status == 413 or _TOO_LONG.search(words) else "refused"
    wait = error.response.headers.get("retry-after", "")
    return ModelError(
        cause, f"HTTP {status}: {detail or error.message}", float(wait) if wait.isdecimal() else None
    )
