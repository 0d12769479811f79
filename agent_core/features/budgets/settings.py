"""How much may be spent on model calls. Light enough to import before the agent stack."""

from dataclasses import dataclass
from typing import Literal

from agent_core.runs.usage import TOKENS

Scope = Literal["run", "person_per_day", "chat_per_day"]


@dataclass(frozen=True)
class Budget:
    scope: Scope
    amount: float
    unit: str = TOKENS  # or the currency in which every model is priced


@dataclass(frozen=True)
class Budgets:
    each: tuple[Budget, ...] = ()  # one for a scope at most
