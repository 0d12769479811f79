"""The one way in which the service says no."""

from typing import Literal

ApiErrorCode = Literal[
    "invalid", "unauthorized", "forbidden", "not_found", "conflict", "gone", "too_large", "frozen", "too_many"
]


class ApiError(Exception):
    """Its text names the cause and the remedy."""

    def __init__(self, code: ApiErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
