import asyncio

import pytest

from channels.messages import Command
from channels.wecom import WeComChannel
from tests.fakes.server import until
from tests.fakes.wecom import FakeWeCom, text
from tests.stage import PATIENCE


class Bot:
    """A listener that keeps what it is given."""

    commands = (Command("new", {}),)

    def __init__(self, wecom, channel):
        self.wecom, self.channel = wecom, channel
        self.received, self.up, self.fault, self.listening = [], False, None, None

    def connected(self):
        self.up = True

    async def receive(self, batch):
        if self.fault:
            raise self.fault
        self.received += batch

    async def listen(self):
        self.up, self.listening = False, asyncio.create_task(self.channel.listen(self))
        await self.until(lambda: self.up)

    async def until(self, condition):
        assert await until(condition, PATIENCE, step=0.002)

    async def hear(self, content=None, *, user="ana", group=None):
        key = self.wecom.say(user, content or text("hi"), group=group)["body"]["msgid"]
        await self.until(lambda: self.received and self.received[-1].key == key)
        return self.received[-1]


@pytest.fixture
async def wecom():
    async with FakeWeCom() as server:
        yield server
    assert server.refusals == []


@pytest.fixture
async def channel(wecom):
    channel = WeComChannel(wecom.bot_id, wecom.secret, wecom.ws_url)
    yield channel
    await channel.close()


@pytest.fixture
async def bot(wecom, channel):
    bot = Bot(wecom, channel)
    await bot.listen()
    yield bot
    bot.listening.cancel()
    await asyncio.gather(bot.listening, return_exceptions=True)
