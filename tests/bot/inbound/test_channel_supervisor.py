"""A link that is deaf, down or flapping is made again, without end and without harm to the others."""

import itertools
import logging

import pytest

from bot.app import application
from bot.app.settings import load_settings
from bot.inbound import channel_supervisor
from channels.telegram import channel as telegram
from channels.terminal import TerminalChannel
from tests.stage import ADMIN, ANA


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(channel_supervisor, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(channel_supervisor, "MAX_RETRY_SECONDS", 0.04)


def calls(stage, method):
    return [call for call in stage.telegram.calls if call.method == method]


def problems(stage):
    return [problem for (problem,) in stage.rows("SELECT problem FROM links WHERE platform = 'telegram'")]


async def test_a_deaf_link_is_reported_and_made_again(stage, monkeypatch, caplog):
    monkeypatch.setattr(telegram, "POLL_SECONDS", 1)
    monkeypatch.setattr(telegram, "POLL_GRACE_SECONDS", 0.5)
    await stage.start()
    await stage.until(lambda: problems(stage) == [""])
    stage.telegram.deaf = True
    stage.telegram.say(ANA, "hi")
    await stage.until(lambda: "did not answer" in problems(stage)[0])
    assert "telegram is down" in caplog.text

    stage.telegram.deaf = False
    await stage.settled()
    assert stage.texts(ANA) == ["ok"]
    assert "telegram: up" in await stage.ask(ADMIN, "/status")


async def test_a_quiet_link_is_left_alone(stage, monkeypatch, caplog):
    monkeypatch.setattr(telegram, "POLL_SECONDS", 1)
    await stage.start()
    await stage.until(lambda: len(calls(stage, "getUpdates")) >= 4)
    assert len(calls(stage, "getMe")) == 1
    assert not [
        r for r in caplog.records if r.name == channel_supervisor.__name__ and r.levelno >= logging.WARNING
    ]


async def test_a_platform_that_is_down_at_the_start_holds_up_no_other(stage, capsys):
    await stage.telegram.go_offline()
    stage.telegram.say(ANA, "hi")
    terminal = TerminalChannel("terminal", stage.folder)
    channels = [telegram.TelegramChannel(stage.telegram.token, stage.telegram.url), terminal]
    async with application.running(load_settings(stage.env, stage.folder), channels) as running:
        await stage.until(lambda: any("cannot reach" in problem for problem in problems(stage)))
        await terminal.say("/status")
        await running.idle("terminal")
        assert "telegram: down" in capsys.readouterr().out

        await stage.telegram.come_back()
        await stage.settled()
    assert stage.texts(ANA) == ["ok"]


async def test_thirty_drops_back_off_and_leave_no_sockets(stage, caplog):
    stage.telegram.say(ANA, "hi")
    drops = stage.telegram.drop_response(methods=["getUpdates"], times=30)
    await stage.start()
    await stage.settled()

    assert (drops.hits, stage.texts(ANA)) == (30, ["ok"])
    polls = [call.at for call in calls(stage, "getUpdates")[3:30]]
    assert (
        min(later - earlier for earlier, later in itertools.pairwise(polls))
        > 0.75 * channel_supervisor.MAX_RETRY_SECONDS
    )
    assert stage.telegram.connections < 10  # the poll's, and a few kept alive for sends
    assert caplog.text.count("telegram is down") == 1
