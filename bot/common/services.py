"""Defines `AppServices`, the dependencies of commands, routes and background tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent_core.common.file_locks import LeaseOwner
from agent_core.tools.services import Services
from bot.common.texts import Texts
from bot.settings import Settings
from channels.base import Channel

if TYPE_CHECKING:
    from bot.common.commands import ChatCommand


@dataclass(frozen=True)
class AppServices(Services):
    """Extends the services that runs use with those that only the bot knows about."""

    say: Texts
    settings: Settings
    owner: LeaseOwner
    commands: Mapping[str, "ChatCommand"]
    channels: Mapping[str, Channel]  # those that this process serves
    sandbox_problem: str
    runs_agents: bool  # it runs agents itself, or will once they have loaded

    @property
    def model_names(self) -> list[str]:
        """The names of the configured models, with the default first."""
        return [model.name for model in self.settings.models]

    @property
    def sandbox_name(self) -> str:
        """The name of the sandbox that runs commands, here or on the workers, or empty if there is none."""
        if self.sandbox:
            return self.sandbox.name
        return "" if self.runs_agents or self.settings.sandbox == "none" else self.settings.sandbox
