import pytest

from tests.gateway import Api


@pytest.fixture
async def api(stage):
    await stage.start(CHITAL_SANDBOX="none")
    async with Api.of(stage) as api:
        yield api
