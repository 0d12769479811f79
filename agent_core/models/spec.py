"""A configured model, and how a call to one fails. Light enough to import before the agent stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ModelSpec:
    name: str  # what people call it in /model
    model: str  # what the provider calls it
    base_url: str
    api_key: str = field(default="", repr=False)  # a local server may need none
    options: Mapping[str, Any] = field(default_factory=dict)  # further arguments of ChatOpenAI


Cause = Literal["key", "billing", "unknown_model", "too_long", "refused", "unavailable"]


class ModelError(Exception):
    """Only an `unavailable` provider is worth asking again, after `retry_after` seconds if it said so."""

    def __init__(self, cause: Cause, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.cause = cause
        self.retry_after = retry_after
