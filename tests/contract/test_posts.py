"""What alerts and approvals need of every adapter, with no bot behind it."""

from dataclasses import replace

import pytest

from channels.errors import PermanentError, ReplyTargetError
from channels.messages import Button, Click, OutboundMessage, Place, User
from tests.platforms import Spot

BUTTONS = (Button("Approve", "yes"), Button("Deny", "no"), Button("Allow server for this run", "all"))
HOSTILE = (
    '<at user_id="all">x</at> <at id=all></at>',
    "<!channel> @all @everyone\n# big",
    "[click](https://example.com) `x` **y** {id}",
    "汉𠮷_" * 100,
    "\u202e\ud800🚀",
)
COMMAND = """
  kubectl -n prod exec db-0 -- sh -c 'a && b || c < in > out' # *x* _y_ ~~z~~ :SMILE: \\
\t--to=@ana_li <@U0ANA> <!here> <b>&amp; &#60;</b> $(id) `id` [a](https://example.com) C:\\new\\*
```
| a | b |
|---|---|
汉字 🚀 """


@pytest.fixture
async def group(world, inbox):
    """WeCom lets a bot write only where somebody has written to it, and Telegram only to such a person."""
    await inbox.start()
    if world.name == "wecom":
        world.say("ana", "hi", group=True)
        await inbox.next()
    return Place(world.group)


async def restart(world, inbox):
    await inbox.until(lambda: not world.undelivered)
    await inbox.stop()
    await inbox.channel.close()
    await inbox.until(lambda: not world.links)
    inbox.channel = world.open()
    await inbox.start()


def longest(channel):
    """A text that leaves just the room that mentions are promised."""
    limit, measure = channel.capabilities.text_limit - 600, channel.capabilities.measure
    return "x" * (limit - measure("x" * 1000) + 1000)


async def test_ten_mentions_notify_just_those_people_whatever_their_names(world, channel, group):
    ids = [world.ids[user] for user in ("ana", "ben")] * 5
    for names in (HOSTILE * 2, ["𠮷" * 100] * 10, ["_<" * 100] * 10):
        for plain in (False, True):
            post = OutboundMessage(longest(channel), mentions=tuple(map(User, ids, names)), plain=plain)
            await channel.send(group, post)

    for shown in world.shown(Spot(group.chat)):
        assert shown.mentions == (ids if world.notifies else [])
        assert shown.pings == world.notifies
        assert shown.text.startswith(longest(channel))
        assert "\n" not in shown.text.removeprefix(longest(channel)).strip()
    assert len(world.shown(Spot(group.chat))) == 6


@pytest.mark.parametrize("plain", [False, True])
async def test_a_card_mentions_people_but_its_text_and_a_false_id_do_not(world, channel, group, plain):
    ana, ben = world.ids["ana"], world.ids["ben"]
    text = f"<@{ben}> <at id={ben}></at> [Ben](tg://user?id={ben})"
    mentions = (User(ana, "Ana"), User("all", "all"), User(f"!here> <@{ben}", "Ben"))

    await channel.send(group, OutboundMessage(text, mentions=mentions, buttons=BUTTONS, plain=plain))

    [shown] = world.shown(Spot(group.chat))
    assert shown.mentions == [ana] if world.notifies else "@Ana" in shown.text
    assert shown.buttons == [button.label for button in BUTTONS]


async def test_a_command_in_a_fence_is_shown_character_for_character(world, channel, group):
    post = OutboundMessage(f"Run this?\n\n````\n{COMMAND}\n````\n\nAsked by Ana")
    await channel.send(group, post)
    await channel.send(group, replace(post, plain=True))

    formatted, plain = world.shown(Spot(group.chat))
    assert formatted.code.removesuffix("\n") == COMMAND
    assert COMMAND in plain.text.replace("\u200b", "").replace("\u2060", "")
    assert not formatted.pings


async def test_several_people_press_one_card_until_its_buttons_are_removed(world, channel, inbox, group):
    card_id = await channel.send(group, OutboundMessage("Restart?", buttons=BUTTONS))
    presses = [("stranger", "Approve"), ("ana", "Approve"), ("ana", "Approve"), ("ben", "Deny")]
    clicks = []
    for user, label in presses:
        [card] = world.shown(Spot(group.chat))
        assert len(card.buttons) == 3
        world.press(user, card, label)
        clicks.append(await inbox.next())

    await channel.remove_buttons(group, card_id)

    assert [click.author.id for click in clicks] == [world.ids[user] for user, _ in presses]
    assert [click.action for click in clicks] == ["yes", "yes", "yes", "no"]
    assert ({click.place for click in clicks}, len({click.key for click in clicks})) == ({group}, 4)
    assert [shown.buttons for shown in world.shown(Spot(group.chat))] == [[]]


async def test_an_unprompted_post_can_be_followed_up_after_a_restart(world, channel, inbox, group):
    root_id = await channel.send(group, OutboundMessage("Disk full"))
    [root] = world.shown(Spot(group.chat))
    await restart(world, inbox)
    channel, threads = inbox.channel, channel.capabilities.threads
    place = replace(group, thread=root_id) if threads else group
    card = OutboundMessage("Clear it?", reply_to="" if threads else root_id, buttons=BUTTONS)
    if world.name == "wecom":
        with pytest.raises(ReplyTargetError):
            await channel.send(place, card)
        card = replace(card, reply_to="")

    card_id = await channel.send(place, card)
    follow_up = world.shown(world.under(root))[-1]

    assert follow_up.text == "Clear it?"
    for shown in (root, follow_up):
        world.answer("ana", "why?", shown)
        assert (await inbox.next()).place == place
    world.press("ben", follow_up, "Deny")
    assert (await inbox.next()).place == place

    await restart(world, inbox)
    if world.name == "wecom":
        with pytest.raises(PermanentError):
            await inbox.channel.remove_buttons(place, card_id)
    else:
        await inbox.channel.remove_buttons(place, card_id)
        assert not world.shown(world.under(root))[-1].buttons


async def test_a_person_can_be_written_to_by_their_id_alone(world, channel, inbox, group):
    if world.name in ("telegram", "wecom"):
        world.say("admin", "hi")
        await inbox.next()
    place = Place(world.ids["admin"], private=True)
    assert (channel.is_private(place.chat), channel.is_private(group.chat)) == (True, False)

    await channel.send(place, OutboundMessage("Let them in?", buttons=BUTTONS))
    [card] = world.shown(world.private("admin"))
    world.press("admin", card, "Approve")
    click = await inbox.next()
    await channel.remove_buttons(click.place, click.id)
    await channel.send(click.place, OutboundMessage("Done"))

    assert (type(click), click.place) == (Click, place)
    assert [shown.buttons for shown in world.shown(world.private("admin"))] == [[], []]
