"""Defines `Feature`, the one value through which a feature adds anything to the bot."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_core.db.database import Transaction
from agent_core.settings import Section
from bot.common.commands import ChatCommand
from bot.common.findings import Check
from bot.common.services import AppServices
from bot.settings import Settings


@dataclass(frozen=True)
class Feature:
    """Lists everything that one feature adds to the bot.

    `toolset` and `routes` are written as "module:name", and imported only by a process that uses them.
    They load the HTTP libraries, which are slow to import and must see the operator's proxy settings first.
    """

    tables: Sequence[object] = ()  # naming them here adds them to the schema
    settings: type[Section] | None = None
    toolset: str = ""
    commands: Sequence[ChatCommand] = ()
    routes: str = ""
    tasks: Sequence[Callable[[AppServices], Coroutine[Any, Any, None]]] = ()  # they run until shutdown
    checks: Mapping[str, Callable[[Settings], Check]] = field(default_factory=dict)  # for doctor, by subject
    parts: Sequence[Callable[[AppServices], object]] = ()  # see `Services.parts`
    on_start: Sequence[Callable[[Settings], None]] = ()  # once the data folder exists
    after_restore: Sequence[Callable[[Transaction], None]] = ()  # to rebuild what a backup leaves out
