"""Calls an OpenAI-compatible server. A call here is one attempt: the pool decides about another."""

import asyncio
import contextlib
import json
import logging
import ssl
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from pydantic_core import PydanticSerializationError, to_json
from yarl import URL

from agent_core.models import faults, quirks
from agent_core.models.spec import ModelError, ModelSpec, Reply
from agent_core.models.stream import ReplyBuilder, whole
from agent_core.models.thinking import Speech
from agent_core.models.wire import Wire
from agent_core.web.network import proxy_for

if TYPE_CHECKING:
    from agent_core.models.adapter import AdaptedModel

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
CHECK_SECONDS = 90.0
NETWORK_ERRORS = (aiohttp.ClientError, ProxyError, ProxyConnectionError, ProxyTimeoutError, OSError, EOFError)


class ChatModel:
    """What is the same in every request is built once."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._url, self._headers = spec, URL(f"{spec.base_url}/chat/completions"), headers(spec)
        self._http: aiohttp.ClientSession | None = None  # made on the loop, at the first call
        body = {"model": spec.model, "stream_options": {"include_usage": True}, **spec.options}
        body.pop("default_headers", None)
        extra = body.pop("extra_body", {})
        self._body = body | extra | {"stream": True}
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
        if self._http:
            await self._http.close()

    async def _ask(self, body: dict[str, Any], on_text: Callable[[str, bool], None]) -> Reply:
        self._http = self._http or open_session(self._spec)
        speech = Speech(on_text, muted=self._begins_thinking)
        async with faults.deadlines(self._spec) as alive:
            builder = ReplyBuilder(speech, alive)
            try:
                async with self._http.post(self._url, data=_encode(body), headers=self._headers) as response:
                    await _read(response, builder)
            except NETWORK_ERRORS as error:
                if not builder.finished:  # otherwise only the counts are lost
                    raise ModelError("unavailable", str(error) or type(error).__name__) from error
        reply = builder.build(self._spec, body["messages"], body.get("tools", ()))
        if reply.message.text:
            self._begins_thinking = speech.began_thinking
        return reply


def connect(spec: ModelSpec) -> "ChatModel | AdaptedModel":
    if not spec.use:
        return ChatModel(spec)
    from agent_core.models.adapter import AdaptedModel

    return AdaptedModel(spec)


def open_session(spec: ModelSpec) -> aiohttp.ClientSession:
    """It has no cap on connections: the pool has that."""
    url = URL(spec.base_url)
    proxy, tls = proxy_for(url), url.scheme != "https" or ssl.create_default_context()
    if proxy and proxy.startswith("socks"):
        socks, proxy = proxy.replace("socks5h:", "socks5:"), None
        connector: aiohttp.TCPConnector = ProxyConnector.from_url(socks, rdns=True, ssl=tls, limit=0)
    else:
        connector = aiohttp.TCPConnector(ssl=tls, limit=0)
    timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS)
    return aiohttp.ClientSession(
        connector=connector, proxy=proxy, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout
    )


def headers(spec: ModelSpec) -> dict[str, str]:
    """For each request: those of a session would go to the proxy too."""
    key = {} if URL(spec.base_url).user else {"authorization": f"Bearer {spec.api_key or 'none'}"}
    return {
        **key,
        "content-type": "application/json",
        "accept-encoding": "identity",  # a server that packs a stream holds it back
        "user-agent": "Chital",
        **{name.lower(): value for name, value in spec.options.get("default_headers", {}).items()},
    }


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


async def _read(response: aiohttp.ClientResponse, builder: ReplyBuilder) -> None:
    if response.status >= 300:
        start = b""
        async for data in response.content.iter_any():
            if len(start := start + data) > 8 * faults.READ_CHARS:
                break
        raise faults.classify(response.status, start.decode(errors="replace"), response.headers)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as lingering:
            async for data in response.content.iter_any():
                builder.feed(data)
                # Read to its end, a connection can be used again.
                if builder.done and lingering.when() is None:
                    lingering.reschedule(asyncio.get_running_loop().time() + 1)
