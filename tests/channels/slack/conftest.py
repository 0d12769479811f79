import pytest

from channels.messages import Command
from channels.slack import history, people
from tests.platforms.inbox import Inbox

COMMANDS = (Command("new", {}), Command("status", {}), Command("help", {}), Command("memory", {}, "[TEXT]"))


@pytest.fixture(autouse=True)
def waits_and_commands(monkeypatch):
    monkeypatch.setattr(history, "PACE", 0.01)
    monkeypatch.setattr(history, "HURRY_SECONDS", 30)
    monkeypatch.setattr(people, "LOOKUP_SECONDS", 30)
    monkeypatch.setattr(Inbox, "commands", COMMANDS)


@pytest.fixture
def slack(world):
    return world.server
