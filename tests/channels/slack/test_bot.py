"""Threads and slash commands, with the whole bot behind them."""

import asyncio

from channels.messages import OutboundMessage, Place
from tests.platforms import Said, Spot
from tests.platforms.slack import CHANNEL
from tests.stage import last_said


def echo(request):
    return f"echo {last_said(request).splitlines()[0]}"


async def test_threads_are_apart_and_take_follow_ups_across_a_restart(scene, world):
    scene.model.respond = echo
    await scene.start()
    first, second = scene.say("ana", "one", group=True), scene.say("ben", "two", group=True)
    await scene.sees(first, "echo one")
    await scene.sees(second, "echo two")

    for month in ("March", "April"):
        await scene.settled()
        world.post("ana", "<@U0BEN> can you confirm?", CHANNEL, first.spot.thread)
        await scene.sees(scene.say("ben", month, group=True, mention=False, quoting=first), f"echo {month}")
        await scene.settled()
        await scene.stage.stop()
        await scene.until(lambda: not world.links)
        await scene.start(SLACK_MENTION_ONLY="true" if month == "April" else "false")

    scene.say("ben", "May", group=True, mention=False, quoting=first)
    await scene.sees(scene.say("ben", "!whoami", group=True, mention=False, quoting=first), "U0BEN")
    await scene.flush()

    assert len(scene.model.requests) == 4
    history = scene.model.requests[-1].text("assistant")
    assert "echo one" in history and "echo two" not in history


async def test_a_reply_under_the_bots_own_report_is_answered_with_the_report_in_view(scene, world):
    await scene.start()
    report = await scene.stage.channel("slack").send(
        Place(CHANNEL), OutboundMessage("Sales rose in **February**")
    )

    await scene.sees(world.post("ana", "and for March?", CHANNEL, report), "ok")

    assert "> Sales rose in February" in scene.model.requests[-1].text("user")


async def test_a_slash_task_gets_a_thread_that_commands_then_reach(scene, slack):
    async def never(request):
        await asyncio.Future()

    scene.model.respond = never
    await scene.start()
    slack.slash(CHANNEL, "U0ANA", "/chital summarise the deploys")
    root = await scene.sees(Said(Spot(CHANNEL), None), "Ana asks: summarise the deploys")
    thread = Said(Spot(CHANNEL, root.native[1]["ts"]), root.native[1])
    await scene.until(lambda: scene.model.requests and not slack.unacknowledged)

    status, helps = slack.slash(CHANNEL, "U0ANA", "/chital status"), slack.slash(CHANNEL, "U0ANA", "/chital")
    await scene.until(lambda: status and helps)
    scene.say("ana", "!stop", group=True, mention=False, quoting=thread)
    await scene.sees(thread, "Stopped")

    assert "Ana" in status[0]
    assert "!status" in helps[0]


async def test_private_facts_show_in_the_bots_direct_messages_and_nowhere_else(scene, world, slack):
    await scene.start()
    said = scene.say("ana", "/remember my salary is 100")
    await scene.settled()

    slack.slash(world.direct("ana"), "U0ANA", "/memory")
    await scene.sees(said, "my salary is 100")
    for chat in ("D0ANAANDBEN", "C0NOTINVITED"):
        listing = slack.slash(chat, "U0ANA", "/chital memory")
        refusal = slack.slash(chat, "U0ANA", "/chital what do I earn?")
        await scene.until(lambda: listing and refusal)  # noqa: B023
        assert "salary" not in listing[0]
        assert "/invite" in refusal[0]

    assert not scene.model.requests


async def test_a_request_in_pieces_gets_one_answer(scene, world, slack):
    await scene.start()
    files = [slack.add_file("data.csv", data) for data in (b"one", b"two")]

    said = world.post("ana", "", files=files)
    scene.say("ana", "a" * 4000)
    scene.say("ana", "z compare these")
    await scene.sees(said, "ok")
    await scene.flush()

    [request] = scene.model.requests
    assert "a" * 4000 + "z compare these" in request.text("user")
    uploads = scene.stage.home.glob("conversations/*/uploads/*")
    assert sorted(file.read_bytes() for file in uploads) == [b"one", b"two"]


async def test_an_answer_arrives_though_its_thread_is_gone_and_its_formatting_refused(scene, slack):
    def delete_thread(request):
        slack.messages[CHANNEL].clear()
        slack.faults["chat.postMessage"] = [None, "invalid_blocks"]
        return "**a < b**"

    scene.model.respond = delete_thread
    await scene.start()
    scene.say("ana", "go", group=True)

    await scene.sees(Said(Spot(CHANNEL), None), "a < b")


async def test_every_part_of_a_long_answer_to_a_slash_command_is_for_the_caller_alone(scene, world, slack):
    await scene.start()
    for number in range(15):
        slack.slash(CHANNEL, "U0ANA", f"/remember fact {number} {'long ' * 50}")
    await scene.settled()

    listing = slack.slash(CHANNEL, "U0ANA", "/memory")
    await scene.settled()

    assert len(listing) == 2
    assert world.shown(Spot(CHANNEL)) == []
