import pytest

from agent_core.db import database
from bot.delivery import progress, retries
from bot.inbound import channel_supervisor


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in (retries, channel_supervisor):
        monkeypatch.setattr(module, "FIRST_RETRY_SECONDS", 0.01)
        monkeypatch.setattr(module, "MAX_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(database, "RETRY_SECONDS", 0.02)


@pytest.fixture(autouse=True)
def no_progress(monkeypatch):
    """So that a slow machine adds no calls. Tests of progress turn it on again."""
    monkeypatch.setattr(progress, "FIRST_UPDATE_SECONDS", 600)
    monkeypatch.setattr(progress, "FIRST_TOOL_UPDATE_SECONDS", 600)


@pytest.fixture
def stage(stage):
    stage.env["CHITAL_SANDBOX"] = "none"
    return stage
