"""The one way in which the service says no."""

from typing import Literal

Code = Literal[
    "invalid", "unauthorized", "forbidden", "not_found", "conflict", "gone", "too_large", "frozen", "too_many"
]


class Refusal(Exception):
    """Its text names the cause and the remedy."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
