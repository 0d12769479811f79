"""Calls an OpenAI-compatible server. A call here is one attempt: the pool decides about another."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.request import getproxies

import aiohttp
import httpx2
import openai
from langchain_openai import ChatOpenAI
from pydantic_core import PydanticSerializationError, to_json
from socksio import SOCKSError

from agent_core.models import faults, quirks
from agent_core.models.adapter import AdaptedModel
from agent_core.models.spec import ModelError, ModelSpec, Reply
from agent_core.models.stream import ReplyBuilder, whole
from agent_core.models.thinking import Speech
from agent_core.models.wire import Wire

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
CHECK_SECONDS = 90.0
NETWORK_ERRORS = (httpx2.HTTPError, aiohttp.ClientError, SOCKSError, OSError)


class ChatModel:
    """ChatOpenAI holds the arguments and the client. What is the same in every request is built once."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._http = spec, http_client()
        arguments: dict[str, Any] = {
            **spec.options,
            "model": spec.model,
            "base_url": spec.base_url,
            "api_key": spec.api_key or "none",  # left empty, it would be read from the environment
            "openai_proxy": None,
            "http_async_client": self._http,
        }
        holder = ChatOpenAI(**arguments)
        client, body = holder.root_async_client, holder._default_params
        if "max_tokens" in spec.options:  # ChatOpenAI renames it, to a name that many servers ignore
            body["max_tokens"] = body.pop("max_completion_tokens")
        extra = body.pop("extra_body", {})
        self._body = body | {"stream_options": {"include_usage": True}} | extra | {"stream": True}
        self._url = client.base_url.join("chat/completions")
        self._headers = httpx2.Headers({"Accept-Encoding": "identity"})
        for name, value in [*client.auth_headers.items(), *client.default_headers.items()]:
            if isinstance(value, str) and not name.lower().startswith("x-stainless"):
                self._headers[name] = value
        self._quirks: dict[str, quirks.Quirk] = {}
        self._begins_thinking = False

    async def complete(
        self, messages: Wire, tools: Sequence[dict[str, Any]], on_text: Callable[[str, bool], None]
    ) -> Reply:
        """A refusal that a quirk explains is mended. The quirk is remembered once that has worked."""
        plain = self._body | {"messages": messages} | ({"tools": tools} if tools else {})
        known, tried = self._quirks, set[quirks.Quirk]()
        body = quirks.mended(plain, known.values())
        while True:
            try:
                reply = await self._ask(body, on_text)
                break
            except ModelError as error:
                for quirk in quirks.suspects(str(error)) if error.cause == "refused" else ():
                    trial = known | {quirk.topic: quirk}
                    if quirk not in tried and (changed := quirks.mended(plain, trial.values())) != body:
                        known, body = trial, changed
                        tried.add(quirk)
                        break
                else:
                    raise
        if learnt := {topic: quirk for topic, quirk in known.items() if quirk in tried and quirk.lasting}:
            log.info("Requests to %s are adapted from now on: %s", self._spec.name, ", ".join(learnt))
            self._quirks = self._quirks | learnt
        return reply

    async def close(self) -> None:
        await self._http.aclose()

    async def _ask(self, body: dict[str, Any], on_text: Callable[[str, bool], None]) -> Reply:
        request = httpx2.Request("POST", self._url, headers=self._headers, content=_encode(body))
        speech = Speech(on_text, muted=self._begins_thinking)
        async with faults.deadlines(self._spec) as alive:
            builder = ReplyBuilder(speech, alive)
            try:
                async with contextlib.aclosing(await self._http.send(request, stream=True)) as response:
                    await _read(response, builder)
            except NETWORK_ERRORS as error:
                if not builder.finished:  # otherwise only the counts are lost
                    raise ModelError("unavailable", str(error) or type(error).__name__) from error
        reply = builder.build(self._spec, body["messages"], body.get("tools", ()))
        if reply.message.text:
            self._begins_thinking = speech.began_thinking
        return reply


def connect(spec: ModelSpec) -> ChatModel | AdaptedModel:
    return AdaptedModel(spec) if spec.use else ChatModel(spec)


def http_client() -> httpx2.AsyncClient:
    """Both kinds heed the proxy and certificate variables. The aiohttp one is cheaper, but has no SOCKS."""
    socks = any(url.startswith("socks") for kind, url in getproxies().items() if kind != "no")
    kind = openai.DefaultAsyncHttpxClient if socks else openai.DefaultAioHttpClient
    limits = httpx2.Limits(max_connections=10_000, max_keepalive_connections=100)  # the pool has the real one
    return kind(timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS), limits=limits)


async def check_model(spec: ModelSpec) -> None:
    """Raises ModelError unless the model answers a short question."""
    await ask_once(spec, "Reply with the word ok.", ())


async def ask_once(spec: ModelSpec, question: str, tools: Sequence[dict[str, Any]]) -> Reply:
    """For someone who waits at a terminal: no retry, and no long silence unless the settings ask for it."""
    if spec.idle_timeout == ModelSpec.idle_timeout:
        spec = replace(spec, idle_timeout=CHECK_SECONDS)
    model = connect(spec)
    try:
        return await model.complete([{"role": "user", "content": question}], tools, lambda *_: None)
    except ModelError as error:
        error.model = spec.name
        raise
    finally:
        await model.close()


def _encode(body: dict[str, Any]) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:  # half a character
        return whole(json.dumps(body, ensure_ascii=False)).encode()


async def _read(response: httpx2.Response, builder: ReplyBuilder) -> None:
    if response.status_code >= 300:
        start = b""
        async for data in response.aiter_bytes():
            if len(start := start + data) > 8 * faults.READ_CHARS:
                break
        raise faults.classify(response.status_code, start.decode(errors="replace"), response.headers)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as lingering:
            async for data in response.aiter_bytes():
                builder.feed(data)
                # Read to its end, a connection can be used again.
                if builder.done and lingering.when() is None:
                    lingering.reschedule(asyncio.get_running_loop().time() + 1)
