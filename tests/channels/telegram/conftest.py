"""These tests provoke refusals, and so use the bare fake."""

import pytest

from channels.telegram import TelegramChannel
from tests.fakes.telegram import FakeTelegram
from tests.platforms.inbox import Inbox


@pytest.fixture
async def telegram():
    async with FakeTelegram(privacy=False) as server:
        yield server


@pytest.fixture
async def channel(telegram):
    channel = TelegramChannel(telegram.token, telegram.url)
    yield channel
    await channel.close()


@pytest.fixture
async def inbox(telegram, channel):
    inbox = Inbox(channel, lambda: telegram.pending)
    yield inbox
    await inbox.stop()
