"""Approvals and admissions, by button and typed, on every platform."""

import json

from tests.fakes.model import ToolCall
from tests.platforms import Said
from tests.staff import rules
from tests.stage import results, script

WRITE = {"path": "log.txt", "content": "a && b <c> *d* `e` @ana_li\n", "append": True}


def written(scene):
    return "".join(file.read_text() for file in scene.stage.home.glob("conversations/*/workspace/log.txt"))


def open_cards(scene, said):
    return [shown for shown in scene.world.shown(said.spot) if shown.buttons]


async def card_at(scene, said):
    await scene.until(lambda: open_cards(scene, said))
    return open_cards(scene, said)[-1]


async def appoint(scene, **roles):
    """Each has written to the bot, as some platforms need before it may write to them."""
    for user in ("admin", *roles):
        await scene.sees(scene.say(user, "/whoami"), scene.world.ids[user])
    for user, role in roles.items():
        account = scene.world.ids[user]
        await scene.sees(scene.say("admin", f"/role {account} {role}"), f"{account}): {role}")


async def test_two_others_must_approve_by_button_or_by_typing(scene):
    world, member = scene.world, "stranger"
    rules(scene.stage, {"tool": "write_file", "approvals": 2})
    scene.model.respond = script(ToolCall("write_file", WRITE), lambda asked: f"Result: {results(asked)[-1]}")
    await scene.start(CHITAL_SANDBOX="none")
    await appoint(scene, ana="operator", ben="operator", stranger="member")

    said = scene.say("ana", "write it", group=True)
    card = await card_at(scene, said)
    request = await scene.sees(said, "Approval #1")
    approvers = sorted(world.ids[user] for user in ("admin", "ben"))
    assert json.loads(request.code) == WRITE
    if world.notifies:
        assert sorted(request.mentions) == approvers
    else:
        assert sorted(request.text.splitlines()[-1].split()) == [f"@{user}" for user in approvers]

    for user, answer in (
        (member, "you may not decide #1"),
        ("ana", "your own request"),
        ("ben", "It needs 1 more"),
        ("ben", "counted already"),
    ):
        world.press(user, card, "Approve")
        await scene.sees(said, answer)
        assert (written(scene), (await card_at(scene, said)).buttons) == ("", ["Approve", "Deny"])
    world.press("admin", card, "Approve")
    world.press("admin", card, "Approve")
    await scene.sees(said, "Result: Wrote")
    await scene.settled()

    assert (written(scene), open_cards(scene, said)) == (WRITE["content"], [])

    said = scene.say("ana", "once more", group=True)
    await card_at(scene, said)
    for user, answer in (("ben", "#2. It needs 1 more"), ("admin", "#2 is approved")):
        scene.say(user, "/approve", group=True, quoting=said if world.name == "slack" else None)
        await scene.sees(said, answer)
    await scene.settled()

    assert written(scene) == WRITE["content"] * 2
    assert bool(open_cards(scene, said)) == (world.name == "wecom")  # where only a click can change a card


async def test_an_admin_lets_a_stranger_in_by_button(scene):
    world = scene.world
    await scene.start()
    admin = Said(world.private("admin"), None)
    if world.name in ("telegram", "wecom"):  # where a bot cannot write first
        await scene.flush()

    knock = scene.say("stranger", "let me in")
    card = await card_at(scene, admin)
    await scene.sees(admin, world.ids["stranger"])
    world.press("admin", card, "Allow")
    await scene.sees(knock, "An admin has let you in")
    await scene.sees(scene.say("stranger", "thank you"), "ok")
    await scene.settled()

    [request] = scene.model.requests
    assert "let me in" not in request.text("user")
    assert not open_cards(scene, admin)
