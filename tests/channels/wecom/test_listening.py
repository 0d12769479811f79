import asyncio

import pytest

from channels.errors import RateLimitError, TransientError
from channels.messages import OutboundMessage
from channels.wecom import WeComChannel
from channels.wecom import channel as channel_module
from tests.fakes.wecom import text


async def test_malformed_frames_take_neither_their_neighbours_nor_the_link(inbox, hear, wecom):
    await hear(text("first"))
    callback = {"cmd": "aibot_msg_callback"}
    for frame in (
        "{",
        "[]",
        "[" * 5000,
        {},
        callback,
        callback | {"body": None},
        callback | {"body": {"from": 1}},
    ):
        wecom.deliver(frame)
    wecom.say("ana", text("a group with no id") | {"chattype": "group"})
    wecom.say("ana", {"msgtype": "event", "text": None, "quote": None, "mixed": {"msg_item": [None]}})
    wecom.say("ana", text("second \ud83d") | {"quote": {"msgtype": "mixed", "mixed": None}})
    await hear(text("third"))

    heard = [(message.text, message.unreadable) for message in inbox.items]
    assert heard == [("first", False), ("", True), ("second ?", True), ("third", False)]


async def test_what_comes_while_the_store_fails_is_handed_over_later_in_order(inbox, wecom):
    inbox.fault = OSError("disk full")
    wecom.say("ana", text("one"))
    with pytest.raises(OSError, match="disk full"):
        await inbox.task
    wecom.say("ana", text("two"))
    await inbox.until(lambda: not wecom.unsent)
    await inbox.channel.check()  # its result comes after "two"
    wecom.drop()

    inbox.fault = None
    with pytest.raises(TransientError):
        await inbox.channel.listen(inbox)

    assert [message.text for message in inbox.items] == ["one", "two"]


async def test_no_more_than_a_stated_number_of_messages_is_held(inbox, wecom, monkeypatch, caplog):
    monkeypatch.setattr(channel_module, "MAX_QUEUED_MESSAGES", 2)
    inbox.fault = OSError("disk full")
    for word in ("one", "two", "three"):
        wecom.say("ana", text(word))
    await asyncio.gather(inbox.task, return_exceptions=True)
    await inbox.until(lambda: "Dropped a WeCom message" in caplog.text)

    inbox.fault = None
    await inbox.start()

    assert [message.text for message in inbox.items] == ["one", "two"]


async def test_a_second_copy_is_named_and_not_fought_with(inbox, wecom):
    second = WeComChannel(wecom.bot_id, wecom.secret, wecom.ws_url)
    assert await second.check() == wecom.bot_id
    await second.close()

    with pytest.raises(RateLimitError, match=r"second copy.*WECOM_BOT_ID.*Stop the other") as caught:
        await inbox.task

    assert caught.value.seconds >= 120
    await inbox.until(lambda: not wecom.sockets)


async def test_a_listening_adapter_never_connects_in_order_to_check(inbox, wecom):
    await inbox.channel.check()
    wecom.drop()
    await asyncio.gather(inbox.task, return_exceptions=True)

    with pytest.raises(TransientError, match="not connected") as caught:
        await inbox.channel.check()

    assert not caught.value.uncertain
    assert wecom.commands == ["aibot_subscribe", "ping"]


async def test_a_lost_subscription_ends_the_link(inbox, hear, wecom):
    message = await hear()
    wecom.failures["aibot_send_msg"] += [846609]

    with pytest.raises(TransientError, match="subscription"):
        await inbox.channel.send(message.place, OutboundMessage("hello"))
    with pytest.raises(TransientError, match="subscription"):
        await inbox.task

    await inbox.until(lambda: not wecom.sockets)


async def test_a_refused_subscription_leaves_no_socket(inbox, wecom):
    wrong = WeComChannel(wecom.bot_id, "wrong", wecom.ws_url)
    with pytest.raises(TransientError, match="WECOM_BOT_SECRET"):
        await wrong.check()

    await inbox.until(lambda: len(wecom.sockets) == 1)
    await wrong.close()
