"""Defines the hooks through which a feature takes part in reading a message and its files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agent_core.db.database import Transaction
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Part


@dataclass(frozen=True)
class Shortcut:
    """Describes a message that begins with /NAME but is a request for the model, not a command."""

    note: str = ""  # for the model
    refusal: str = ""  # for the chat, if it cannot be used now


@dataclass(frozen=True)
class HandledFile:
    """Describes what a feature did with an attached file."""

    note: str  # for the model
    report: Callable[[Transaction, Run], str]  # posts a card, or returns a line for the chat


class InboundHooks(Part):
    def find_shortcut(self, text: str, language: str) -> Shortcut | None:
        """Return the feature's shortcut that the text begins with, if any."""
        return None

    def handle_file(self, name: str, file: Path, *, from_admin: bool) -> HandledFile | None:
        """Act on an attached file, which is kept in either case. This runs on a thread."""
        return None
