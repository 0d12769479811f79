"""The response types of the memory routes, from which the OpenAPI document is generated."""

from typing import Literal

from typing_extensions import TypedDict

from bot.threads.shapes import Time


class Fact(TypedDict):
    id: int
    content: str
    scope: Literal["person", "team"]
    source: str
    created_at: Time


class Memory(TypedDict):
    facts: list[Fact]
    count: int
    next: int | None
