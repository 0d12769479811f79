import pytest

from channels.messages import MenuCommand
from channels.slack import history, users
from tests.platforms.inbox import Inbox

COMMANDS = (
    MenuCommand("new", {}),
    MenuCommand("status", {}),
    MenuCommand("help", {}),
    MenuCommand("memory", {}, "[TEXT]"),
)


@pytest.fixture(autouse=True)
def waits_and_commands(monkeypatch):
    monkeypatch.setattr(history, "CALL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(history, "PRIORITY_CATCH_UP_SECONDS", 30)
    monkeypatch.setattr(users, "LOOKUP_TIMEOUT_SECONDS", 30)
    monkeypatch.setattr(Inbox, "commands", COMMANDS)


@pytest.fixture
def slack(world):
    return world.server
