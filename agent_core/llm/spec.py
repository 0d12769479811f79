"""Defines a model's settings, its replies and its errors. This module is quick to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_core.common.messages import Message
from agent_core.llm.prices import MediaPricing, Pricing

IMAGE_TOKENS = 1000  # the estimated size of one image

ApiKind = Literal["auto", "chat", "responses", "anthropic"]


@dataclass(frozen=True)
class Usage:
    """The tokens, cost and time of one model call."""

    model: str  # the name of the one that answered
    input_tokens: int  # the cached ones included
    cached_tokens: int
    output_tokens: int
    cost: float | None  # None if the price is unknown
    currency: str
    estimated: bool  # the provider gave no counts
    seconds: float = field(default=0.0, compare=False)  # that the provider took


@dataclass(frozen=True)
class ModelSpec:
    """The settings of one configured model."""

    name: str  # what people call it in /model
    model: str  # what the provider calls it
    base_url: str  # with `use`, empty if the class is left to choose
    api_key: str = field(default="", repr=False)  # a local server may need none
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # further arguments of the class
    context_window: int = 128_000  # tokens
    supports_vision: bool | None = None  # None: try and see
    pricing: Pricing | None = None
    fallbacks: tuple[str, ...] = ()
    max_concurrency: int = 512
    idle_timeout: float = 300.0  # a local model can take minutes over its first token
    total_timeout: float = 1800.0
    use: str = ""  # `module:Class` of a LangChain chat model; empty for an OpenAI-compatible server
    display_name: str = field(default="", compare=False)  # for callers of the API
    api: ApiKind = "auto"
    window_source: Literal["default", "settings", "table"] = "default"
    fallback_after: float | None = None  # seconds of silence; None: the pool's defaults
    media_pricing: MediaPricing | None = None  # of a model for images, video or transcription

    @property
    def max_input_tokens(self) -> int:
        """Return the maximum size of a request. The rest of the window is left for the reply.

        A window in the price table may include a third that the provider keeps for output alone.
        """
        return self.context_window * 2 // 3 if self.window_source == "table" else self.context_window * 3 // 4

    def usage(
        self, read: int, cached: int, written: int, estimated: bool = False, *, cache_written: int = 0
    ) -> Usage:
        """Price a call. `read` is all of its input, including what came from or went into the cache."""
        cached = min(cached, read)
        cache_written = min(cache_written, read - cached)
        if not (price := self.pricing):
            return Usage(self.name, read, cached, written, None, "", estimated)
        cost = price.cost(read, cached, cache_written, written)
        return Usage(self.name, read, cached, written, cost, price.currency, estimated)


@dataclass(frozen=True)
class ModelReply:
    """The result of one successful model call."""

    message: Message
    usage: Usage
    cut_off: bool  # by the provider's limit on output
    stop_reason: str = ""  # the provider's finish reason, if it is neither normal nor the output limit


ErrorCause = Literal["key", "forbidden", "billing", "unknown_model", "too_long", "refused", "unavailable"]


class ModelError(Exception):
    """A model call failed. Only `unavailable` is worth a retry, after `retry_after` seconds if given."""

    is_timeout = False

    def __init__(self, cause: ErrorCause, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.cause = cause
        self.retry_after = retry_after
        self.model = ""  # the name of the one that failed last
        self.status: int | None = None  # of the HTTP response
        self.is_from_provider = False  # the provider sent this error itself
        self.offered: list[str] = []  # the models that the provider has, if it does not know this one


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens: one for every four ASCII characters, and one for a Chinese character."""
    if text.isascii():
        return (len(text) + 3) // 4
    plain = len(text.encode("ascii", "ignore"))
    further_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    return (plain + 2 * further_bytes + 3) // 4
