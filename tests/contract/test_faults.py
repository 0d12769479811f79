"""What every platform must do when the platform, the network or the bot fails."""

import asyncio
import logging
import os

import pytest

from agent_core.db.database import StoreError
from bot.inbound.intake import Intake
from channels.messages import OutboundMessage
from tests.fakes.model import ToolCall
from tests.fakes.proxy import FakeProxy
from tests.stage import last_said, results, script


def health(scene):
    return scene.stage.rows(f"SELECT problem FROM links WHERE platform = '{scene.world.name}'")[0][0]


async def test_a_repeated_message_is_answered_once_but_one_typed_twice_twice(scene):
    await scene.start()
    said = scene.say("ana", "yes")
    scene.world.repeat(said)
    await scene.sees(said, "ok")
    await scene.sees(scene.say("ana", "/new"), "fresh")
    await scene.settled()
    await scene.stage.stop()
    await scene.start()

    scene.world.repeat(said)
    await scene.flush()
    assert scene.texts(said).count("ok") == 1

    scene.say("ana", "yes")
    await scene.until(lambda: scene.texts(said).count("ok") == 2)


async def test_messages_that_meet_a_full_disk_or_a_stopped_bot_are_answered_in_order(scene, monkeypatch):
    if not scene.world.keeps_backlog:
        pytest.skip("this platform takes no acknowledgement, and keeps nothing for a bot that is away")
    receive, refused = Intake.receive, []

    async def full_disk_once(self, channel, batch):
        if not refused:
            refused.append(batch)
            raise StoreError("disk full")
        await receive(self, channel, batch)

    monkeypatch.setattr(Intake, "receive", full_disk_once)
    scene.model.respond = lambda request: " ".join(
        f"[{word}]" for word in last_said(request).split() if "#" in word
    )
    await scene.start()
    said = scene.say("ana", "#0")
    await scene.sees(said, "[#0]")
    assert refused
    await scene.settled()
    await scene.stage.stop()
    await scene.until(lambda: not scene.world.links)

    for number in (1, 2, 3):
        scene.say("ana", f"#{number}")
    await scene.start()
    await scene.sees(said, "[#3]")
    await scene.flush()

    answered = [word for text in scene.texts(said) for word in text.split() if "#" in word]
    assert answered == ["[#0]", "[#1]", "[#2]", "[#3]"]


async def test_a_file_that_cannot_come_in_or_go_out_is_named_to_user_and_model(scene):
    path = "/mnt/user-data/outputs/big.bin"
    await scene.start()
    scene.world.spoil_downloads()

    said = scene.say("ana", "read this", file=("report.pdf", b"%PDF-1.7 " * 100))
    await scene.sees(said, "could not fetch")
    await scene.sees(said, "ok")

    assert "Could not fetch" in scene.model.requests[-1].text("user")
    assert not list(scene.stage.home.glob("conversations/*/uploads/*"))

    def grow(request):
        [file] = scene.stage.home.glob("conversations/*/outputs/big.bin")
        os.truncate(file, scene.stage.channel(scene.world.name).capabilities.upload_limit + 1)
        return ToolCall("present_files", {"filepaths": [path]})

    scene.model.respond = script(ToolCall("write_file", {"path": path, "content": "x"}), grow, "sorry")
    said = scene.say("ben", "go")
    await scene.sees(said, "big.bin was not sent")
    await scene.sees(said, "sorry")

    assert "limit" in results(scene.model.requests[-1])[-1]
    assert not scene.files(said)


async def test_a_refused_answer_is_delivered_later_without_another_run(scene, monkeypatch):
    monkeypatch.setattr("channels.wecom.connection.RATE_LIMIT_WAIT_SECONDS", 1)
    await scene.start()

    for user, refuse in (("ana", scene.world.fail_sends), ("ben", scene.world.throttle)):
        refuse(2)
        said = scene.say(user, "hi")
        await scene.sees(said, "ok")
        await scene.settled()
        assert scene.texts(said) == ["ok"]

    assert len(scene.model.requests) == 2


async def test_an_answer_outlasts_an_outage_with_a_restart_in_it(scene):
    async def go_offline(request):
        await scene.until(lambda: not scene.world.undelivered)
        await scene.world.go_offline()
        return "kept for you"

    scene.model.respond = go_offline
    await scene.start()
    said = scene.say("ana", "hi")
    await scene.until(lambda: scene.stage.rows("SELECT 1 FROM outbox WHERE error != ''"))

    await scene.stage.restart()
    await scene.until(lambda: health(scene) and "not connected yet" not in health(scene))
    await scene.world.come_back()
    await scene.sees(said, "kept for you")
    await scene.settled()

    assert (scene.texts(said).count("kept for you"), len(scene.model.requests)) == (1, 1)


async def test_a_part_whose_confirmation_is_lost_is_repeated_at_most_once(scene):
    scene.model.respond = lambda request: "\n\n".join(f"p{n:03} " + "汉字 " * 200 for n in range(40))
    await scene.start()
    scene.world.lose_response(after=1)

    said = scene.say("ana", "go")
    await scene.sees(said, "p039")
    await scene.settled()

    texts = scene.texts(said)
    parts = list(dict.fromkeys(texts))
    assert len(parts) >= 3
    assert len(texts) - len(parts) == scene.world.repeats_uncertain_send
    assert all("".join(parts).count(f"p{n:03}") == 1 for n in range(40))


async def test_a_deaf_link_is_rebuilt_and_a_quiet_one_is_left_alone(scene, monkeypatch, caplog):
    scene.world.catch_up_first(monkeypatch)
    await scene.start()

    await asyncio.sleep(4)
    assert "is down" not in caplog.text
    scene.world.deafen()
    await scene.until(lambda: "is down" in caplog.text)
    await scene.until(lambda: not health(scene) and scene.world.links == 1)

    await scene.sees(scene.say("ana", "hi"), "ok")


async def test_a_link_that_keeps_dropping_is_made_again_and_leaves_no_socket_behind(scene):
    await scene.world.go_offline()
    await scene.stage.start()
    await scene.until(lambda: scene.stage.rows("SELECT 1 FROM links WHERE problem LIKE '%reach%'"))
    await scene.world.come_back()

    for _ in range(5):
        await scene.connected()
        await scene.world.drop_links()
    await scene.connected()

    await scene.sees(scene.say("ana", "hi"), "ok")
    await scene.until(lambda: scene.world.links == 1)


async def test_wrong_credentials_are_named_and_never_logged(scene, caplog):
    caplog.set_level(logging.INFO)
    name, value = next(iter(scene.world.credentials.items()))

    await scene.stage.start(**{name: f"{value}wrong"})
    await scene.until(lambda: "is down" in caplog.text)

    assert name in caplog.text
    assert value not in "".join(r.getMessage() for r in caplog.records if not r.name.startswith("aiohttp"))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_channels_proxy_carries_its_link_its_messages_and_its_files(world, inbox, tmp_path, scheme):
    async with FakeProxy() as proxy:
        inbox.channel = channel = world.open(proxy=f"{scheme}://{proxy.address}")
        await inbox.start()
        said = world.say("ana", "", file=("a.txt", b"bytes for the proxy"))
        message = await inbox.next()
        name = await channel.download(message.attachments[0], tmp_path / "file")
        await channel.send_file(message.place, tmp_path / "file", name, key="k", reply_to="")
        await channel.send(message.place, OutboundMessage("here"))
        await inbox.stop()
        await channel.close()

    assert [shown.file or shown.text for shown in world.shown(said.spot)] == [
        ("a.txt", b"bytes for the proxy"),
        "here",
    ]
    assert world.server.peers <= proxy.own_ports
