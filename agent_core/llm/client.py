"""Calls one model on whichever API it supports. Each call is one attempt; the pool does the retries."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from agent_core.common.imports import import_in_thread
from agent_core.llm import quirks, reasoning_replay
from agent_core.llm.attempt import Attempt
from agent_core.llm.chat_completions import ChatCompletionsApi
from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.endpoints import first_api
from agent_core.llm.spec import ModelError, ModelReply, ModelSpec

log = logging.getLogger(__name__)

API_TITLES = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Messages"}

# These take seconds to import, so each is loaded only when a model needs it.
_LAZY_CLIENTS = {
    "responses": ("agent_core.llm.responses", "ResponsesApi"),
    "anthropic": ("agent_core.llm.anthropic", "MessagesApi"),
    "class": ("agent_core.llm.langchain", "LangChainApi"),
}
_NAMES_RESPONSES = re.compile(r"v1/responses\b|\bresponses (api|endpoint)", re.I)
_NO_SUCH_PATH = re.compile(r"not.?found|not allowed|invalid url|no route|cannot post|no reason was given")


class ApiClient(Protocol):
    """The interface of a client for one API."""

    options: dict[str, Any]  # what every request holds beside its messages and tools

    async def send(self, body: dict[str, Any], attempt: Attempt) -> ModelReply:
        """Make one request. `body` holds the model's options, `messages` and perhaps `tools`."""

    async def close(self) -> None: ...


class ModelClient:
    """Learns from refusals which API the server speaks and what it accepts, and remembers what worked."""

    def __init__(self, spec: ModelSpec) -> None:
        self.api: str = "class" if spec.use else first_api(spec)
        self._spec = spec
        self._clients: dict[str, ApiClient] = {}
        self._quirks: dict[str, dict[str, quirks.Quirk]] = {}  # by API, then by topic
        self._sources: dict[str, str] = {}

    async def complete(
        self, messages: ChatMessages, tools: Sequence[dict[str, Any]], attempt: Attempt
    ) -> ModelReply:
        """Get a reply, and try the other APIs if the server does not have the current one."""
        first = self.api
        try:
            return await self._complete(first, messages, tools, attempt)
        except ModelError as error:
            for api in self._other_apis(first, error):
                try:
                    reply = await self._complete(api, messages, tools, attempt)
                except ModelError as other:
                    if _path_is_missing(other):
                        continue
                    raise
                log.info("%s is asked on the %s API from now on", self._spec.name, API_TITLES[api])
                self.api = api
                return reply
            raise

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _other_apis(self, api: str, error: ModelError) -> list[str]:
        if self._spec.api != "auto" or self._spec.use or error.cause not in ("refused", "unknown_model"):
            return []
        if api == "chat" and _NAMES_RESPONSES.search(str(error)):
            return ["responses"]
        others = [other for other in ("chat", "anthropic", "responses") if other != api]
        return others if _path_is_missing(error) else []

    async def _complete(
        self, api: str, messages: ChatMessages, tools: Sequence[dict[str, Any]], attempt: Attempt
    ) -> ModelReply:
        """Fix a refusal that a quirk explains, and ask again. The quirk is kept once that has worked."""
        client, source = self._clients.get(api) or await self._open(api), self._sources[api]
        plain = {**client.options, "messages": reasoning_replay.restore_reasoning(messages, source)}
        plain |= {"tools": tools} if tools else {}
        known, tried = self._quirks.get(api, {}), set[quirks.Quirk]()
        body = quirks.apply_quirks(plain, known.values())
        while True:
            try:
                reply = await client.send(body, attempt)
                break
            except ModelError as error:
                may_help = error.cause == "refused" and not _NAMES_RESPONSES.search(str(error))
                for quirk in quirks.matching_quirks(str(error), chat=api == "chat") if may_help else ():
                    trial = known | {quirk.topic: quirk}
                    if quirk not in tried and (changed := quirks.apply_quirks(plain, trial.values())) != body:
                        known, body = trial, changed
                        tried.add(quirk)
                        break
                else:
                    raise
        if learned := {topic: quirk for topic, quirk in known.items() if quirk in tried and quirk.lasting}:
            log.info("Requests to %s are adapted from now on: %s", self._spec.name, ", ".join(learned))
            self._quirks[api] = self._quirks.get(api, {}) | learned
        message = reasoning_replay.mark_source(
            reply.message, source, restarts=quirks.STALE_REASONING in tried
        )
        return reply if message is reply.message else replace(reply, message=message)

    async def _open(self, api: str) -> ApiClient:
        client_class: Callable[[ModelSpec], ApiClient] = ChatCompletionsApi
        if api in _LAZY_CLIENTS:
            module, name = _LAZY_CLIENTS[api]
            client_class = getattr(await import_in_thread(module), name)
        if api not in self._clients:  # another call may have opened it during the import
            self._sources[api] = reasoning_replay.source_of(self._spec, self._spec.use or api)
            self._clients[api] = client_class(self._spec)
        return self._clients[api]


def _path_is_missing(error: ModelError) -> bool:
    """Return whether the server lacks this API, as opposed to lacking the model."""
    text = str(error).lower()
    return error.status in (404, 405) and "model" not in text and bool(_NO_SUCH_PATH.search(text))
