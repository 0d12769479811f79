import pytest

from bot import link
from bot.delivery import sender
from channels.feishu import FeishuChannel
from tests.fakes.feishu_api import APP_ID, SECRET
from tests.platforms.feishu import Fake
from tests.platforms.scene import Scene


@pytest.fixture
async def world():
    async with Fake() as world:
        yield world
    assert world.refusals == []


@pytest.fixture
async def channel(world):
    channel = FeishuChannel(APP_ID, SECRET, world.server.url)
    yield channel
    await channel.close()


@pytest.fixture
async def scene(world, stage, monkeypatch):
    for module in (link, sender):
        monkeypatch.setattr(module, "FIRST_RETRY", 0.05)
    stage.env |= {"TELEGRAM_BOT_TOKEN": "", "CHITAL_ADMINS": f"feishu:{world.ids['admin']}", **world.env}
    yield Scene(stage, world)
    await stage.stop()
