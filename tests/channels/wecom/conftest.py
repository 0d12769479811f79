import pytest

from tests.fakes.wecom import text


@pytest.fixture
def wecom(world):
    return world.server


@pytest.fixture
async def inbox(inbox):
    """Listening already, since nothing can be sent otherwise."""
    await inbox.start()
    return inbox


@pytest.fixture
def hear(inbox, wecom):
    async def hear(content=None, *, user="ana", group=None):
        key = wecom.say(user, content or text("hi"), group=group)["body"]["msgid"]
        await inbox.until(lambda: inbox.items and inbox.items[-1].key == key)
        return inbox.items[-1]

    return hear
