import os

import pytest

from channels.messages import Button, Click, InboundMessage, OutboundMessage, User
from channels.terminal import PLACE, TerminalChannel
from tests.platforms.inbox import Inbox


@pytest.fixture
async def inbox(tmp_path):
    inbox = Inbox(TerminalChannel("terminal", tmp_path), lambda: False)
    await inbox.start()
    yield inbox
    await inbox.stop()


async def test_its_user_needs_no_name_on_the_machine(tmp_path, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)
    inbox = Inbox(TerminalChannel("terminal", tmp_path), lambda: False)
    await inbox.start()
    await inbox.channel.say("hi")
    await inbox.stop()

    assert inbox.items[0].author.name == "Owner"


async def test_a_card_names_people_and_keeps_its_buttons_until_they_are_removed(inbox, capsys):
    terminal, text = inbox.channel, "```\nrm -- *a* <b> \\\n\t&amp;\n```"
    buttons, mentions = (Button("Approve", "yes"), Button("Deny", "no")), (User("7", "Ana\x1b[2J"),)
    card = await terminal.send(PLACE, OutboundMessage(text, buttons=buttons, mentions=mentions))

    await terminal.say("1")
    await terminal.remove_buttons(PLACE, "another message")
    await terminal.say("2")
    await terminal.remove_buttons(PLACE, card)
    await terminal.say("1")

    assert [type(item) for item in inbox.items] == [Click, Click, InboundMessage]
    assert capsys.readouterr().out == f"{text}\n\n`@Ana 2J`\n\n1. Approve\n2. Deny\n"
