import os

import pytest

from agent_core.sandbox import Limits, SandboxUnavailable, open_sandbox
from agent_core.store import leases
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.stage import Stage, no_docker

collect_ignore = ["live"]  # unless it is named


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Every server in these tests is on loopback."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True, scope="session")
def nothing_of_this_machine(tmp_path_factory):
    """For code that reads the real environment, and for processes that inherit it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", no_docker(tmp_path_factory.getbasetemp()))
        patch.setenv("CHITAL_PORT", "0")
        yield


@pytest.fixture
async def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "QUIET_SECONDS", 3600)  # on a slow machine, learning would call the model
    async with FakeTelegram(privacy=False) as telegram, FakeModel() as model:
        stage = Stage(telegram, model, tmp_path)
        try:
            yield stage
        finally:
            await stage.kill()
            await stage.stop()


@pytest.fixture
async def needs_sandbox():
    try:
        await open_sandbox("auto", Limits())
    except SandboxUnavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
