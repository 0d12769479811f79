import os

import pytest

from agent_core.sandbox import Limits, SandboxUnavailable, open_sandbox
from agent_core.workspace import Workspace


@pytest.fixture(params=["bubblewrap"])
def kind(request):
    """A sandbox joins the contract suite by being listed here."""
    return request.param


@pytest.fixture
def missing():
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture
async def sandbox(kind, missing):
    try:
        return await open_sandbox(kind, Limits())
    except SandboxUnavailable as error:
        missing(str(error))


@pytest.fixture
def workspace(tmp_path):
    skills = tmp_path / "skills"
    skills.mkdir()
    skills.chmod(0o777)  # so that only the mount keeps a command from writing
    (skills / "SKILL.md").write_text("a skill")
    return Workspace(tmp_path / "chats" / "one", {"public": skills, "custom": tmp_path / "absent"})


@pytest.fixture
def run(sandbox, workspace):
    return lambda command, timeout=100: sandbox.run(workspace, command, timeout)
