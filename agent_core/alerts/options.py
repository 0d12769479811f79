"""A hook. Light enough to import before the agent stack."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hook:
    name: str
