"""Defines the error with which the API refuses a request."""

from typing import Literal

ApiErrorCode = Literal[
    "invalid", "unauthorized", "forbidden", "not_found", "conflict", "gone", "too_large", "frozen", "too_many"
]


class ApiError(Exception):
    """Refuses a request. The text names the cause and the fix, and the code decides the HTTP status."""

    def __init__(self, code: ApiErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
