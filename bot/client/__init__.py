"""Chital inside a Python program. These names are a lasting promise, and docs/reference/python.md is their manual."""

from bot.client.asynchronous import AsyncChitalClient
from bot.client.blocking import ChitalClient
from bot.client.errors import ApprovalRequired, ChitalError, InvalidRequest, NotFound, RunFailed
from bot.client.turns import StreamEvent

__all__ = [
    "ApprovalRequired",
    "AsyncChitalClient",
    "ChitalClient",
    "ChitalError",
    "InvalidRequest",
    "NotFound",
    "RunFailed",
    "StreamEvent",
]
