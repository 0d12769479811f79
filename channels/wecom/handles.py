"""Builds message ids for WeCom's streams and cards, which can be changed only for a limited time.

The ids hold all that is needed for a change, so they survive a restart.
"""

import re
import time
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class WeComHandle:
    """Identifies a stream or a card, the callback through which it can be changed, and its age."""

    name: str  # the stream's id, or the card's task id
    req_id: str = ""  # empty for a finished message, which has no such callback
    since: float = field(default_factory=time.time)

    @classmethod
    def read(cls, message_id: str) -> Self | None:
        """Parse an id. Returns None for the id of a user's message, which is a bare req_id."""
        found = re.fullmatch(r"(\d+\.\d+)\|([^|]*)\|(.*)", message_id)
        return cls(found[2], found[3], float(found[1])) if found else None

    @property
    def age(self) -> float:
        return time.time() - self.since

    def __str__(self) -> str:
        return f"{self.since:.3f}|{self.name}|{self.req_id}"
