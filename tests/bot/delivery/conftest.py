import pytest

from agent_core.store import database
from bot import link
from bot.delivery import progress, sender


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in (sender, link):
        monkeypatch.setattr(module, "FIRST_RETRY", 0.01)
        monkeypatch.setattr(module, "LONGEST_RETRY", 0.05)
    monkeypatch.setattr(database, "RETRY_SECONDS", 0.02)


@pytest.fixture(autouse=True)
def no_progress(monkeypatch):
    """So that a slow machine adds no calls. Tests of progress turn it on again."""
    monkeypatch.setattr(progress, "FIRST_SIGN", 600)
    monkeypatch.setattr(progress, "FIRST_SIGN_OF_TOOLS", 600)


@pytest.fixture
def stage(stage):
    stage.env["CHITAL_SANDBOX"] = "none"
    return stage
