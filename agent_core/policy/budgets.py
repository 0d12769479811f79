"""Budgets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budgets:
    pass
