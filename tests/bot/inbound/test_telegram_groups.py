"""What else goes on in a Telegram group while the bot works."""

from tests.fakes.model import ToolCall
from tests.stage import ANA, BEN, GROUP, script


async def test_an_answer_and_its_file_reach_the_group_when_their_topic_is_gone(stage):
    def delete_the_topic(request):
        stage.telegram.chats[GROUP].topics.clear()
        return ToolCall("write_file", {"path": "a.txt", "content": "kept"})

    stage.model.respond = script(
        delete_the_topic, ToolCall("present_files", {"filepaths": ["a.txt"]}), "here"
    )
    await stage.start(CHITAL_SANDBOX="none")

    await stage.ask(GROUP, "@chital_bot go", user=ANA, topic=stage.telegram.open_topic(GROUP, user=ANA))

    assert [m.text or m.file.data for m in stage.telegram.visible(GROUP) if not m.topic] == [b"kept", "here"]


async def test_another_bot_gets_no_answer_even_where_everybody_is_admitted(stage):
    await stage.start(CHITAL_SANDBOX="none", TELEGRAM_ALLOWED_USERS="*")
    await stage.ask(GROUP, "@chital_bot hello", user=ANA)
    [answer] = stage.telegram.visible(GROUP)

    for text in ("@chital_bot and you?", "/status@chital_bot"):
        stage.telegram.say(GROUP, text, user=7, reply_to=answer, extra={"from": {"id": 7, "is_bot": True}})
    await stage.ask(GROUP, "@chital_bot hello", user=BEN)

    assert stage.texts(GROUP) == ["ok", "ok"]
    assert "and you?" not in stage.model.requests[-1].text()
