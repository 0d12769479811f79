import asyncio

import pytest

from channels.messages import Command
from channels.telegram import TelegramChannel
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram


class Inbox:
    """A listener that keeps what it is given."""

    commands = (Command("new", {"en": "Start afresh", "zh": "重新开始"}),)

    def __init__(self, telegram, channel):
        self.telegram, self.channel = telegram, channel
        self.items, self.polls, self.task = [], 0, None

    def connected(self):
        self.polls += 1

    async def receive(self, batch):
        self.items += batch

    async def drain(self):
        """Listen until Telegram has nothing unconfirmed, and return what was new."""
        known = len(self.items)
        self.task = self.task or asyncio.create_task(self.channel.listen(self))
        assert await until(lambda: self.task.done() or (self.polls and not self.telegram.pending), 30, 0.002)
        assert not self.task.done(), self.task.exception()
        return self.items[known:]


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
    inbox = Inbox(telegram, channel)
    yield inbox
    if inbox.task:
        inbox.task.cancel()
        await asyncio.gather(inbox.task, return_exceptions=True)
