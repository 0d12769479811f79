"""What takes both the adapter and the rest of the bot."""

import asyncio
from dataclasses import replace

from channels.feishu import FeishuChannel
from tests.fakes.model import ToolCall
from tests.stage import last_said, script


async def test_a_stale_token_is_replaced_for_sends_and_uploads(scene):
    def expire(step):
        return lambda request: scene.world.api.tokens.clear() or step

    present = ToolCall("present_files", {"filepaths": ["/mnt/user-data/uploads/a.txt"]})
    scene.model.respond = script(expire(present), expire("here"))
    await scene.start()

    said = scene.say("ana", "send it back", file=("a.txt", b"bytes"))
    await scene.sees(said, "here")

    assert scene.files(said) == [("a.txt", b"bytes")]


async def test_seven_tables_arrive_over_several_cards_or_as_text(scene):
    scene.model.respond = lambda request: "\n\n".join(f"| h |\n|---|\n| cell{n} |" for n in range(7))
    await scene.start()

    for user, most_tables, kind in (("ana", 3, "interactive"), ("ben", 0, "text")):
        scene.world.api.most_tables = most_tables
        said = scene.say(user, "go")
        last = await scene.sees(said, "cell6")
        await scene.settled()

        assert ["".join(scene.texts(said)).count(f"cell{n}") for n in range(7)] == [1] * 7
        assert last.native.kind == kind


async def test_a_card_is_closed_before_it_expires_and_the_answer_comes_anew(scene, monkeypatch):
    assert FeishuChannel.capabilities.live_edit_seconds < scene.world.api.stream_life
    monkeypatch.setattr(
        FeishuChannel, "capabilities", replace(FeishuChannel.capabilities, live_edit_seconds=0.5)
    )
    release = asyncio.Event()

    async def slowly(request):
        await release.wait()
        return "all done"

    scene.model.respond = slowly
    await scene.start()
    said = scene.say("ana", "go")
    await scene.until(lambda: any(not shown.unfinished for shown in scene.world.shown(said.spot)))
    release.set()
    await scene.sees(said, "all done")

    assert [shown.text == "all done" for shown in scene.world.shown(said.spot)] == [False, True]


async def test_topics_are_apart_and_take_follow_ups_unless_told_not_to(scene):
    scene.model.respond = lambda request: f"echo {last_said(request).splitlines()[-1]}"
    await scene.start()
    one = scene.say("ana", "one", group=True, topic=True)
    await scene.sees(one, "echo one")
    await scene.sees(scene.say("ana", "two", group=True, topic=True), "echo two")
    assert not scene.model.requests[-1].text("assistant")
    await scene.settled()

    await scene.stage.restart()
    ben = scene.world.ids["ben"]
    scene.world.post("ana", {"text": "@_user_1 confirm?"}, group=True, mentions=[ben], topic=one.native)
    await scene.sees(scene.say("ana", "March?", group=True, mention=False, topic=one.native), "echo March?")
    await scene.settled()

    await scene.stage.restart(FEISHU_MENTION_ONLY="true")
    scene.say("ana", "April?", group=True, mention=False, topic=one.native)
    await scene.flush()

    assert scene.texts(one) == ["echo one", "echo March?"]


async def test_a_file_posted_before_a_mention_reaches_the_model(scene):
    await scene.start()

    await scene.sees(scene.say("ana", "read it", group=True, file=("plan.pdf", b"%PDF")), "ok")

    assert "uploads/plan.pdf" in scene.model.requests[-1].text("user")


async def test_an_answer_to_a_recalled_message_still_arrives(scene):
    def recall(request):
        said.native.recalled = True
        return "still here"

    scene.model.respond = recall
    await scene.start()
    said = scene.say("ana", "hi", group=True)

    assert not (await scene.sees(said, "still here")).native.parent
