"""A runbook. Light enough to import before the agent stack."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Runbook:
    name: str
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # to be redacted everywhere
