import asyncio
import logging

import pytest

from channels.errors import TransientError
from channels.messages import Attachment, OutboundMessage, Place
from channels.telegram import TelegramChannel
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram


@pytest.fixture
def short_polls(monkeypatch):
    monkeypatch.setattr("channels.telegram.channel.POLL_SECONDS", 1)


async def test_a_leftover_webhook_is_cleared_and_the_backlog_kept(telegram, inbox):
    telegram.webhook = "https://example.com/hook"
    for text in "abc":
        telegram.say(1, text)
    assert [message.text for message in await inbox.drain()] == ["a", "b", "c"]
    first = next(call for call in telegram.calls if call.method == "getUpdates")
    assert "offset" not in first.params


async def test_nothing_is_confirmed_before_it_is_stored(telegram, channel, inbox):
    async def fail(batch):
        raise OSError("disk full")

    telegram.say(1, "keep me")
    inbox.receive = fail
    with pytest.raises(OSError, match="disk full"):
        await channel.listen(inbox)
    del inbox.receive
    assert [message.text for message in await inbox.drain()] == ["keep me"]


async def test_the_menu_is_set_in_both_languages(telegram, inbox):
    await inbox.drain()
    assert await until(lambda: telegram.menus, 30)
    assert telegram.commands == [{"command": "new", "description": "Start afresh"}]
    assert telegram.menus == {"zh": [{"command": "new", "description": "重新开始"}]}


async def test_a_refused_menu_is_not_fatal(telegram, inbox, caplog):
    telegram.fail(500, methods={"setMyCommands"})
    await inbox.drain()
    assert await until(lambda: "command menu" in caplog.text, 30)
    telegram.say(1, "hi")
    assert len(await inbox.drain()) == 1


@pytest.mark.parametrize("privacy", [True, False])
async def test_privacy_mode_is_named_with_its_remedy(telegram, inbox, caplog, privacy):
    telegram.privacy = privacy
    await inbox.drain()
    assert caplog.text.count("/setprivacy") == privacy


async def test_a_deaf_poll_ends_the_link(telegram, channel, inbox, monkeypatch):
    monkeypatch.setattr("channels.telegram.channel.POLL_GRACE_SECONDS", 0.3)
    telegram.deaf = True
    with pytest.raises(TransientError):
        await channel.listen(inbox)
    assert inbox.signs == 0
    assert [call.status for call in telegram.calls if call.method == "getUpdates"] == [0]


async def test_a_quiet_link_lasts_and_hears_restarted_update_ids(telegram, inbox, short_polls):
    telegram.say(1, "before")
    await inbox.drain()
    assert await until(lambda: inbox.signs >= 2 and "offset" not in telegram.calls[-1].params, 30)
    telegram.restart_update_ids(5)
    telegram.say(1, "after")
    await inbox.drain()
    assert [message.text for message in inbox.items] == ["before", "after"]
    assert len({message.key for message in inbox.items}) == 2


async def test_a_second_copy_is_named_but_a_check_disturbs_nobody(telegram, channel, inbox):
    await inbox.drain()
    assert await channel.check() == f"@{telegram.username}"
    assert await until(lambda: sum(call.method == "getUpdates" for call in telegram.calls) == 2, 30)
    assert not inbox.task.done()
    second = asyncio.create_task(channel.listen(inbox))
    with pytest.raises(TransientError, match="second copy"):
        await inbox.task
    second.cancel()
    await asyncio.gather(second, return_exceptions=True)


async def test_a_wrong_token_is_named_and_drops_nothing(telegram, channel, inbox):
    telegram.token = "1:other"
    for call in (channel.check(), channel.listen(inbox), channel.send(Place("1"), OutboundMessage("hi"))):
        with pytest.raises(TransientError, match=r"TELEGRAM_BOT_TOKEN.*@BotFather"):
            await call


async def test_the_token_reaches_no_log_or_error(telegram, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    channel = TelegramChannel(telegram.token, telegram.url)
    telegram.fail(500, times=1, description=f"no route to /bot{telegram.token}/getMe")
    telegram.drop_response(methods={"getMe"})
    for attempt in range(3):
        if attempt == 2:
            await telegram.go_offline()
        with pytest.raises(TransientError) as raised:
            await (channel.download(Attachment("x"), tmp_path / "x") if attempt == 2 else channel.check())
        logging.getLogger(__name__).error("failed", exc_info=raised.value)
    await channel.close()
    await telegram.come_back()
    assert "Calling Bot API" in caplog.text
    assert telegram.token.partition(":")[2] not in caplog.text


@pytest.mark.parametrize(("no_proxy", "name"), [("", "@proxy_bot"), ("127.0.0.1", "@chital_bot")])
async def test_proxy_variables_are_honoured(channel, monkeypatch, no_proxy, name):
    async with FakeTelegram("proxy_bot") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("no_proxy", no_proxy)
        assert await channel.check() == name


async def test_a_socks_proxy_that_is_not_one_is_named(telegram, channel, monkeypatch):
    monkeypatch.setenv("http_proxy", telegram.url.replace("http", "socks5"))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(TransientError, match="the SOCKS proxy failed"):
        await channel.check()
