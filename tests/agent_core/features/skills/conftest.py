import pytest

from agent_core.common.data_folder import DataFolder
from tests.agent_core.features.skills.samples import put


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With one built-in skill, research."""
    monkeypatch.setattr(
        "agent_core.common.data_folder.BUNDLED_SKILLS_DIR", put(tmp_path / "built-in", "research").parent
    )
    home = DataFolder(tmp_path / "data")
    home.create()
    return home
