"""A runbook. Light enough to import before the agent stack."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Runbook:
    name: str
