import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.features import all_commands
from bot.common.texts import Texts
from bot.delivery.limited_channel import RateLimitedChannel
from bot.inbound import commands
from channels.base import Rate
from channels.errors import MarkupError, PermanentError, RateLimitError, ReplyTargetError, TransientError
from channels.messages import Attachment, Button, MenuCommand, OutboundMessage, Place
from channels.slack.manifest import manifest
from channels.slack.markup import MAX_TEXT_UTF16_UNITS, content, measure, render
from channels.split import split
from tests.fakes.server import LoopbackServer
from tests.fakes.slack_blocks import read
from tests.platforms import Spot
from tests.platforms.slack import CHANNEL

HERE = Place(CHANNEL)
PIECES = [
    "\n",
    "\n\n",
    "- ",
    "0. ",
    "3. ",
    "  ",
    "> ",
    "# ",
    "```",
    "`",
    "**",
    "_",
    "~~",
    "|a|\n|-|\n",
    "&",
    "🚀",
]
PIECES += [
    "[",
    "]()",
    "](https://a.io)",
    "![",
    "<!here>",
    "<@U1>",
    "word ",
    "https://a.io/x",
    "\ud800",
    "---",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_any_markdown_is_taken_in_either_form_and_pings_nobody(markdown, plain):
    reading = read(**content(Place(CHANNEL), OutboundMessage(markdown, plain=plain)))

    assert not reading.pings
    assert reading.text.count("word") >= markdown.count("word") or "```" in markdown


@pytest.mark.parametrize("markdown", ["&" * 3000, "**a** b " * 1500, "- a\n  1. b\n" * 400, "汉🚀" * 3000])
def test_every_part_of_a_dense_answer_is_taken_in_either_form(markdown):
    parts = list(split(markdown, MAX_TEXT_UTF16_UNITS, measure))

    assert len(parts) > 1
    assert all(
        read(**content(Place(CHANNEL), OutboundMessage(part, plain=plain))).text
        for part in parts
        for plain in (False, True)
    )


def test_markdown_keeps_its_shape():
    markdown = "# Plan\n\n3. see [it](https://a.io)\n   - `x`\n4. b\n\n|n|\n|-:|\n|100|\n\nAt https://b.io/c."

    assert read(**content(Place(CHANNEL), OutboundMessage(markdown))).text.splitlines() == [
        *("Plan", "3. see it", "  • x", "4. b"),
        *("  n", "---", "100", "At https://b.io/c."),
    ]
    assert (
        "see it (https://a.io)" in read(**content(Place(CHANNEL), OutboundMessage(markdown, plain=True))).text
    )
    heading, *_, last = render(markdown)["elements"]
    assert heading["elements"] == [{"type": "text", "text": "Plan", "style": {"bold": True}}]
    assert [span.get("url") for span in last["elements"]] == [None, "https://b.io/c", None]


@pytest.mark.parametrize("threaded", [False, True])
async def test_buttons_are_removed_and_the_question_stays(world, channel, threaded):
    place = Place(CHANNEL, await channel.send(HERE, OutboundMessage("root")) if threaded else "")
    buttons = tuple(Button(f"{number} & " * 40, f"action{number}") for number in range(26))
    message_id = await channel.send(place, OutboundMessage("Which **one**?", buttons=buttons))
    assert len(world.shown(Spot(CHANNEL, place.thread))[0].buttons) == 26

    await channel.remove_buttons(place, message_id)

    assert [(s.text, s.buttons) for s in world.shown(Spot(CHANNEL, place.thread))] == [("Which one?", [])]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("invalid_blocks", MarkupError, "formatting"),
        ("cannot_reply_to_message", ReplyTargetError, "gone"),
        ("not_in_channel", PermanentError, "/invite"),
        ("token_revoked", TransientError, "SLACK_BOT_TOKEN"),
        ("drop", TransientError, "broke"),
    ],
)
async def test_a_failed_send_is_classified_and_not_repeated(slack, channel, fault, kind, words):
    slack.faults["chat.postMessage"] = [fault]

    with pytest.raises(kind, match=words):
        await channel.send(HERE, OutboundMessage("hi"))

    assert len(slack.calls) == 1


async def test_a_wait_for_edits_is_kept_and_holds_up_no_new_message(slack, channel):
    message_id = await channel.send(HERE, OutboundMessage("draft"))
    slack.throttle("chat.update", 30)

    with pytest.raises(TransientError):
        await channel.edit(HERE, message_id, OutboundMessage("more", live=True))
    with pytest.raises(RateLimitError):
        await channel.edit(HERE, message_id, OutboundMessage("all"))

    assert await channel.send(HERE, OutboundMessage("answer"))
    assert [method for method, _ in slack.calls].count("chat.update") == 1


async def test_the_declared_rates_are_within_slacks(slack, channel):
    """Thirty times faster than life, for more than a minute of it."""
    speed, declared = 30, channel.capabilities
    slack.members |= {f"C{number}": None for number in range(6)}
    drafts = {
        chat: await channel.send(Place(chat), OutboundMessage("draft"))
        for chat in slack.members
        if chat[0] == "C"
    }
    slack.minute = 60 / speed
    channel.capabilities = replace(
        declared,
        allows_bursts=False,
        group_rates=tuple(Rate(rate.count, rate.seconds / speed) for rate in declared.group_rates),
    )
    route = RateLimitedChannel(channel)

    for _ in range(10):
        async with route.sending(HERE):
            await channel.send(HERE, OutboundMessage("part"))
    for turn in range(int(70 * declared.live_updates_per_second)):
        chat = list(drafts)[turn % len(drafts)]
        await channel.edit(Place(chat), drafts[chat], OutboundMessage(f"draft {turn}"))
        await asyncio.sleep(1 / declared.live_updates_per_second / speed)

    assert slack.refusals == []
    assert declared.live_updates_per_second * 60 < 50


async def test_a_slash_command_is_answered_until_its_address_is_spent_or_old(slack, channel, inbox):
    await inbox.start()
    answers = slack.slash("C0ELSEWHERE", "U0ANA", "/chital status")
    [command] = await inbox.drain()
    old = f"1 {command.id.split()[1]}"

    with pytest.raises(ReplyTargetError):
        await channel.send(command.place, OutboundMessage("late", reply_to=old))
    for _ in range(5):
        await channel.send(command.place, OutboundMessage("idle", reply_to=command.id))
    with pytest.raises(ReplyTargetError):
        await channel.send(command.place, OutboundMessage("a sixth", reply_to=command.id))

    assert answers == ["idle"] * 5


async def test_the_token_goes_to_no_other_host(slack, channel, tmp_path):
    tokens, other = [], LoopbackServer()

    async def serve(request):
        tokens.append(request.headers.get("Authorization"))
        return web.Response(body=b"data")

    other.app.router.add_get("/file", serve)
    async with other:
        with pytest.raises(PermanentError, match="not kept by Slack"):
            await channel.download(Attachment(f"{other.url}/file"), tmp_path / "a")
        slack.moved_to = f"{other.url}/file"
        await channel.download(Attachment(f"{slack.url}/files-pri/F0"), tmp_path / "a")

    assert tokens == [None]
    lookalikes = ["https://notslack.com/", "https://slack.com.example/", "https://files.slack.com@example/"]
    assert not any(map(channel._api.is_slack_url, [*lookalikes, "http://files.slack.com/"]))
    assert channel._api.is_slack_url("https://files.slack.com/files-pri/T0-F0/download/a")


async def test_a_stub_is_looked_up_and_a_huge_file_is_not_fetched(slack, channel, tmp_path):
    stub, huge = slack.add_file("shared.csv", b"a,b"), slack.add_file("huge.bin", b"", size=2**30)

    assert await channel.download(Attachment(stub["id"]), tmp_path / "a") == "shared.csv"
    with pytest.raises(PermanentError, match="200 MB"):
        await channel.download(Attachment(huge["id"]), tmp_path / "b")

    assert ((tmp_path / "a").read_bytes(), slack.downloads) == (b"a,b", 1)


async def test_an_upload_is_uncertain_only_at_its_last_step(slack, channel, tmp_path):
    (file := tmp_path / "a").write_bytes(b"data")
    for method, uncertain in (("files.getUploadURLExternal", False), ("files.completeUploadExternal", True)):
        slack.faults[method] = ["drop"]
        with pytest.raises(TransientError) as failure:
            await channel.send_file(HERE, file, "a.txt", key="k", reply_to="")
        assert failure.value.uncertain == uncertain

    file.write_bytes(b"")
    with pytest.raises(PermanentError, match="empty"):
        await channel.send_file(HERE, file, "a.txt", key="k", reply_to="")


def test_the_manifest_has_the_scopes_in_use_and_none_of_slacks_own_commands(slack):
    app = json.loads(
        manifest([MenuCommand(name, {"en": name}) for name in ("new", "status", "help", "memory")])
    )

    assert [entry["command"] for entry in app["features"]["slash_commands"]] == ["/chital", "/new", "/memory"]
    assert set(app["oauth_config"]["scopes"]["bot"]) == slack.scopes


def test_the_manifest_needs_no_sdk():
    probe = "import sys, channels.slack.manifest; sys.exit('slack_sdk' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


def test_the_manifest_follows_the_command_table():
    menu = commands.menu(all_commands().values(), Texts("en"))
    umbrella, *own = json.loads(manifest(menu))["features"]["slash_commands"]

    assert {entry["command"][1:] for entry in own} == set(all_commands()) - {"status", "help"}
    assert all(name in umbrella["usage_hint"] for name in all_commands())
