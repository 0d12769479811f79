import pytest

from agent_core.features.memory import extraction
from agent_core.runs import leases


@pytest.fixture
async def bot(stage, monkeypatch):
    """Its conversations go quiet only when the test says so, and it notices at once."""
    monkeypatch.setattr(leases, "LEARNING_DELAY_SECONDS", 3600)
    monkeypatch.setattr(extraction, "POLL_SECONDS", 0.03)
    await stage.start(CHITAL_SANDBOX="none")
    return stage
