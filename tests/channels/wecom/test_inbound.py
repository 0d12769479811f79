import pytest

from channels.errors import PermanentError
from channels.messages import Place, Quote
from channels.wecom import media
from channels.wecom.inbound import translate
from channels.wecom.mention import without_mention
from tests.fakes.wecom import text
from tests.platforms import Said, Spot
from tests.stage import last_said


@pytest.mark.parametrize(
    ("name", "said", "read"),
    [
        ("Bot", "@Bot Explain /approve", "Explain /approve"),
        ("Bot", "@Bot Explain\u2005/approve", "Explain\u2005/approve"),
        ("Bot", "@Dana /approve @Bot", "@Dana /approve"),
        ("Bot", "@Botany and @Bot look", "@Botany and look"),
        ("@data bot", "@Data Bot\u2005/approve @Dana", "/approve @Dana"),
        ("数据 助手 (2)", "@数据 助手 (2) /new", "/new"),
        ("Old Name", "@Renamed one\ntwo", "one\ntwo"),
        ("", "@Bot", ""),
        ("", "@Bot /approve", "/approve"),
        ("", "@Bot /remember ana@example.com", "/remember ana@example.com"),
        ("", "@Data Bot\u2005/approve", "/approve"),
        ("", "@Bot Explain /approve", "Explain /approve"),
        ("", "@Dana /approve @Bot", "@Dana /approve @Bot"),
        ("", "@Dana\u2005/approve 7@Bot", "@Dana\u2005/approve 7@Bot"),
    ],
)
def test_only_what_is_surely_the_bots_own_mention_is_removed(name, said, read):
    assert without_mention(said, name) == read


async def test_the_bots_name_may_hold_spaces(scene):
    await scene.start(WECOM_BOT_NAME='"数据  Bot\u2005"')
    world = scene.world

    for words, answer in (("@数据 Bot /whoami", world.ids["ana"]), ("@数据 Bot Explain /approve", "ok")):
        said = world.server.say(world.ids["ana"], text(words), group=world.group)
        await scene.sees(Said(Spot(world.group), said), answer)

    assert [last_said(request) for request in scene.model.requests] == ["Explain /approve"]


async def test_a_mixed_message_with_a_quote_keeps_every_part(inbox, hear, wecom, tmp_path):
    items = [text("@Chital compare"), wecom.media("image", "", b"\x89PNG\r\n\x1a\n one"), text("with that")]
    quote = {
        "msgtype": "mixed",
        "mixed": {"msg_item": [text("March"), wecom.media("image", "b.jpg", b"two")]},
    }

    message = await hear({"msgtype": "mixed", "mixed": {"msg_item": items}, "quote": quote}, group="g")

    assert (message.text, message.quotes) == ("compare\nwith that", (Quote("", "March"),))
    assert (message.place, message.unreadable) == (Place("g"), False)
    names = [await inbox.channel.download(file, tmp_path / "file") for file in message.attachments]
    assert names == ["file.png", "b.jpg"]


async def test_a_command_is_read_from_the_speakers_own_words(hear, wecom):
    message = await hear(text("@Chital /new") | {"quote": wecom.media("file", "a.pdf", b"%PDF")}, group="g")
    assert (message.text, len(message.attachments), len(message.quotes)) == ("/new", 1, 1)
    assert (await hear(text("@Dana is away"))).text == "@Dana is away"


def test_a_click_may_have_its_fields_on_the_event_itself():
    event = {"eventtype": "template_card_event", "event_key": "action", "task_id": "t"}
    body = {"msgid": "m", "chatid": "g", "from": {"userid": "ana"}, "event": event}
    frame = {"cmd": "aibot_event_callback", "headers": {"req_id": "r"}, "body": body}

    click = translate(frame, "")

    assert (click.action, click.place) == ("action", Place("g"))
    event["eventtype"] = "enter_chat"
    assert translate(frame, "") is None


@pytest.mark.parametrize("size", [0, 1, 15, 16, 32, media.CHUNK_BYTES - 1, media.CHUNK_BYTES + 5])
async def test_a_file_of_any_length_is_decrypted(inbox, hear, wecom, tmp_path, size):
    data = (bytes(range(251)) * (size // 251 + 1))[:size]
    [file] = (await hear(wecom.media("file", "季度 报告.csv", data))).attachments

    assert await inbox.channel.download(file, tmp_path / "file") == "季度 报告.csv"
    assert (tmp_path / "file").read_bytes() == data


@pytest.mark.parametrize(
    ("spoil", "key", "reason"),
    [
        (lambda data: data[:-32], {}, "decrypted"),
        (lambda data: b"", {}, "decrypted"),
        (lambda data: data, {"aeskey": None}, "decrypted"),
        (lambda data: b"<html><title>Sign in</title>", {}, "web page"),
        (lambda data: data * 100, {}, "larger than"),
    ],
)
async def test_a_bad_download_gives_its_reason_and_leaves_no_file(
    inbox, hear, wecom, tmp_path, monkeypatch, spoil, key, reason
):
    monkeypatch.setattr(media, "MAX_DOWNLOAD_BYTES", 1000)
    content = wecom.media("file", "", b"x" * 100, spoil=spoil)
    content["file"] |= key
    [file] = (await hear(content)).attachments

    with pytest.raises(PermanentError, match=reason) as caught:
        await inbox.channel.download(file, tmp_path / "file")

    assert "signed" not in str(caught.value)
    assert not (tmp_path / "file").exists()
