import pytest

from bot import link
from bot.delivery import sender
from tests.platforms import NAMES, world
from tests.platforms.scene import Scene


@pytest.fixture(params=NAMES)
async def scene(request, stage, monkeypatch):
    """A bot, not yet started, on each platform in turn."""
    for module in (link, sender):
        monkeypatch.setattr(module, "FIRST_RETRY", 0.05)
        monkeypatch.setattr(module, "LONGEST_RETRY", 0.3)
    async with world(request.param) as platform:
        stage.env |= {"TELEGRAM_BOT_TOKEN": "", **platform.env}
        stage.env["CHITAL_ADMINS"] = f"{platform.name}:{platform.ids['admin']}"
        try:
            yield Scene(stage, platform)
        finally:
            await stage.kill()
            await stage.stop()
        assert platform.refusals == []
