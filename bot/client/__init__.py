"""The Python client, which runs Chital inside another program.

These names are public and stable. docs/reference/python.md describes them.
"""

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
