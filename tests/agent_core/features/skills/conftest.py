import pytest

from agent_core.common.data_folder import Home
from tests.agent_core.features.skills.samples import put


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With one built-in skill, research."""
    monkeypatch.setattr("agent_core.common.data_folder.SKILLS", put(tmp_path / "built-in", "research").parent)
    home = Home(tmp_path / "data")
    home.create()
    return home
