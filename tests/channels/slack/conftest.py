import asyncio

import pytest

from channels.messages import Command
from channels.slack import SlackChannel, history, people
from tests.fakes.server import until
from tests.platforms.scene import Scene
from tests.platforms.slack import Fake


class Inbox:
    """A listener that keeps what it is given, once for each key."""

    commands = (
        Command("new", {}),
        Command("status", {}),
        Command("help", {}),
        Command("memory", {}, "[TEXT]"),
    )

    def __init__(self, slack, channel):
        self.slack, self.channel = slack, channel
        self.items, self.places, self.task = {}, [], None
        self._up = False

    def connected(self):
        self._up = True

    async def known(self):
        return self.places

    async def receive(self, batch):
        for item in batch:
            self.items.setdefault(item.key, item)

    async def start(self):
        self._up, self.task = False, asyncio.create_task(self.channel.listen(self))
        await self.until(lambda: self._up and self.slack.sockets)

    async def until(self, condition):
        assert await until(lambda: self.task.done() or condition(), 30, 0.005)
        assert not self.task.done(), self.task.exception()

    async def drain(self):
        """Wait until every envelope is acknowledged, and take what has come."""
        await self.until(lambda: not self.slack.unacknowledged)
        items, self.items = self.items, {}
        return list(items.values())


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(history, "PACE", 0.01)
    monkeypatch.setattr(history, "HURRY_SECONDS", 30)
    monkeypatch.setattr(people, "LOOKUP_SECONDS", 30)


@pytest.fixture
async def world():
    async with Fake() as world:
        yield world
        assert world.refusals == []


@pytest.fixture
def slack(world):
    return world.server


@pytest.fixture
async def channel(slack):
    channel = SlackChannel(slack.bot_token, slack.app_token, f"{slack.url}/api")
    yield channel
    await channel.close()


@pytest.fixture
async def inbox(slack, channel):
    inbox = Inbox(slack, channel)
    yield inbox
    if inbox.task:
        inbox.task.cancel()
        await asyncio.gather(inbox.task, return_exceptions=True)


@pytest.fixture
async def scene(world, stage):
    stage.env |= {"TELEGRAM_BOT_TOKEN": "", "CHITAL_ADMINS": f"slack:{world.ids['admin']}", **world.env}
    yield Scene(stage, world)
    await stage.stop()
