"""Calls the configured models with retries and fallbacks. No other module retries a model call."""

import asyncio
import difflib
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_core.llm.chat_format import ChatMessages
from agent_core.llm.client import ModelClient
from agent_core.llm.errors import ModelTimeoutError
from agent_core.llm.model_list import list_models
from agent_core.llm.reply_builder import count_images
from agent_core.llm.spec import ModelError, ModelReply, ModelSpec

log = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0)  # the last is repeated
MAX_TRIES_BEFORE_FALLBACK = 3  # for a model that was healthy until now
MAX_WAIT_BEFORE_FALLBACK_SECONDS = 5.0  # a longer wait is not worth it while there is a fallback to ask
COOLDOWN_SECONDS = 60.0  # for this long, a model that failed is tried after its fallbacks
MAX_SUGGESTED_MODELS = 10

_REQUEST_ERRORS = ("too_long", "refused")  # only the caller can change the request


class _Model:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.client = ModelClient(spec)
        self.slots = asyncio.Semaphore(spec.max_concurrency)
        self.cooldown_until = 0.0  # zero once it has answered again

    async def attempt(
        self, messages: ChatMessages, tools: Sequence[dict[str, Any]], on_text: Callable[[str, bool], None]
    ) -> ModelReply:
        if self.spec.supports_vision is False and any(map(count_images, messages)):
            raise ModelError("refused", "it cannot view images")
        async with self.slots:
            began = time.monotonic()
            try:
                reply = await self.client.complete(messages, tools, on_text)
            except ModelError as error:
                if error.cause not in _REQUEST_ERRORS:
                    now = time.monotonic()  # the longer it took to fail, the less often it is worth trying
                    self.cooldown_until = now + max(
                        COOLDOWN_SECONDS, error.retry_after or 0, 4 * (now - began)
                    )
                raise
        self.cooldown_until = 0.0
        return replace(reply, usage=replace(reply.usage, seconds=time.monotonic() - began))


@dataclass
class _Candidate:
    """The retry state of one model within one call."""

    model: _Model
    quick_tries: int
    failures: int = 0
    due: float = 0.0

    def back_off(self, error: ModelError, now: float) -> None:
        backoff = RETRY_DELAYS_SECONDS[min(self.failures, len(RETRY_DELAYS_SECONDS) - 1)]
        requested = (error.retry_after or 0) * random.uniform(1, 1.1)
        self.due = now + max(backoff * random.uniform(0.75, 1.25), requested)
        self.failures += 1
        if isinstance(error, ModelTimeoutError):
            self.quick_tries = 0


class ModelPool:
    """Holds a client for each configured model, and limits its concurrent calls."""

    def __init__(self, specs: Sequence[ModelSpec]) -> None:
        self._models = {spec.name: _Model(spec) for spec in specs}

    def spec(self, name: str | None) -> ModelSpec:
        """Return the model with this name, or the first model if there is no such name."""
        return (self._models.get(name or "") or next(iter(self._models.values()))).spec

    async def complete(
        self,
        name: str | None,
        messages: ChatMessages,
        tools: Sequence[dict[str, Any]],
        on_text: Callable[[str, bool], None],
        on_wait: Callable[[], Awaitable[None]],
        patience: float = 20.0,
        *,
        may_be_empty: bool = False,
    ) -> ModelReply:
        """Get a reply from the named model or one of its fallbacks.

        When `on_text` is told that a delta is the first of an attempt, it must discard the earlier text.
        Every model in the chain is tried at least once, and retried for `patience` seconds after the first
        failure. Time spent waiting for a silent model counts too. An empty reply is returned only if it
        `may_be_empty`, or if no other model is left.
        """
        chain = self._fallback_chain(name)
        chosen = next(each for each in chain if each.model.spec is self.spec(name))
        candidate, began, deadline = chain[0], time.monotonic(), 0.0
        while True:
            model = candidate.model
            try:
                reply = await model.attempt(messages, tools, on_text)
                if may_be_empty or reply.message.calls or reply.message.text.strip():
                    return reply
                log.warning("The model %s gave an empty reply", model.spec.name)
                chain.remove(candidate)
                now = time.monotonic()
                if not (remaining := _worth_trying(chain, deadline)):
                    return reply
            except ModelError as error:
                error.model = model.spec.name
                if error.cause in _REQUEST_ERRORS:
                    if candidate is chosen or chosen.failures or chosen not in chain:
                        raise
                    candidate = chosen  # it stood behind this fallback, but it may take the request as it is
                    continue
                log.warning("The model %s failed (%s)", error.model, error.cause)
                now = time.monotonic()
                deadline = deadline or (began if isinstance(error, ModelTimeoutError) else now) + patience
                if error.cause == "unavailable":
                    candidate.back_off(error, now)
                else:
                    chain.remove(candidate)
                if not (remaining := _worth_trying(chain, deadline)):
                    if error.cause == "unknown_model":
                        error.offered = await _similar_models(model.spec)
                    raise
            candidate = _next_candidate(remaining, now)
            if candidate.due > now:
                await on_wait()
                await asyncio.sleep(candidate.due - time.monotonic())

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.client.close()

    def _fallback_chain(self, name: str | None) -> list[_Candidate]:
        models = [self._models[self.spec(name).name]]
        for model in models:  # grows as it is read, so that a fallback's fallbacks count
            for other in map(self._models.get, model.spec.fallbacks):
                if other and other not in models:
                    models.append(other)
        now = time.monotonic()
        models.sort(key=lambda model: model.cooldown_until > now)
        return [
            _Candidate(model, 1 if model.cooldown_until else MAX_TRIES_BEFORE_FALLBACK) for model in models
        ]


async def _similar_models(spec: ModelSpec) -> list[str]:
    """Return the models that the provider lists, the most similar name first."""
    return difflib.get_close_matches(spec.model, await list_models(spec), n=MAX_SUGGESTED_MODELS, cutoff=0)


def _worth_trying(chain: list[_Candidate], deadline: float) -> list[_Candidate]:
    return [candidate for candidate in chain if candidate.due <= deadline or not candidate.failures]


def _next_candidate(chain: list[_Candidate], now: float) -> _Candidate:
    for candidate in chain:
        if (
            candidate.failures < candidate.quick_tries
            and candidate.due <= now + MAX_WAIT_BEFORE_FALLBACK_SECONDS
        ):
            return candidate
    return min(chain, key=lambda candidate: candidate.due)
