import pytest

from channels.errors import Permanent
from channels.messages import Place, Quote
from channels.wecom import media
from channels.wecom.inbound import translate
from channels.wecom.mention import Mention
from tests.fakes.wecom import text


@pytest.mark.parametrize(
    "conversation",
    [
        [("@Chital ask @Dana about the release", "ask @Dana about the release")],
        [("@Chital", ""), ("@Dana and @Chital look", "@Dana and look"), ("thanks @Chital", "thanks")],
        [("@Data Bot\u2005what is up", "what is up"), ("@Data Bot and now?", "and now?")],
        [("@Data Bot 2 /new", "/new"), ("@Data Bot 2 hello @Dana", "hello @Dana")],
        [("@数据 助手 你好", "助手 你好"), ("@数据 助手 /new", "/new"), ("@数据 助手 再见", "再见")],
        [("@Chital explain /new", "explain /new"), ("@Chital Explain /new", "Explain /new")],
        [("@Chital List /tmp", "List /tmp")],
        [("@Data Bot /new", "/new"), ("@Renamed one\ntwo", "one\ntwo")],
    ],
)
def test_the_bots_own_mention_is_removed(conversation):
    mention = Mention()
    assert [(said, mention.remove(said, {"new"})) for said, _ in conversation] == conversation


async def test_a_mixed_message_with_a_quote_keeps_every_part(bot, wecom, tmp_path):
    items = [text("@Chital compare"), wecom.media("image", "", b"\x89PNG\r\n\x1a\n one"), text("with that")]
    quote = {
        "msgtype": "mixed",
        "mixed": {"msg_item": [text("March"), wecom.media("image", "b.jpg", b"two")]},
    }

    message = await bot.hear({"msgtype": "mixed", "mixed": {"msg_item": items}, "quote": quote}, group="g")

    assert (message.text, message.quotes) == ("compare\nwith that", (Quote("", "March"),))
    assert (message.place, message.unreadable) == (Place("g"), False)
    names = [await bot.channel.download(file, tmp_path / "file") for file in message.attachments]
    assert names == ["file.png", "b.jpg"]


async def test_a_command_is_read_from_the_speakers_own_words(bot, wecom):
    message = await bot.hear(
        text("@Data Bot /new") | {"quote": wecom.media("file", "a.pdf", b"%PDF")}, group="g"
    )
    assert (message.text, len(message.attachments), len(message.quotes)) == ("/new", 1, 1)
    assert (await bot.hear(text("@Dana is away"))).text == "@Dana is away"


def test_a_click_may_have_its_fields_on_the_event_itself():
    event = {"eventtype": "template_card_event", "event_key": "action", "task_id": "t"}
    body = {"msgid": "m", "chatid": "g", "from": {"userid": "ana"}, "event": event}
    frame = {"cmd": "aibot_event_callback", "headers": {"req_id": "r"}, "body": body}

    click = translate(frame, Mention(), ())

    assert (click.action, click.place) == ("action", Place("g"))
    event["eventtype"] = "enter_chat"
    assert translate(frame, Mention(), ()) is None


@pytest.mark.parametrize("size", [0, 1, 15, 16, 32, media.CHUNK - 1, media.CHUNK + 5])
async def test_a_file_of_any_length_is_decrypted(bot, wecom, tmp_path, size):
    data = (bytes(range(251)) * (size // 251 + 1))[:size]
    [file] = (await bot.hear(wecom.media("file", "季度 报告.csv", data))).attachments

    assert await bot.channel.download(file, tmp_path / "file") == "季度 报告.csv"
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
    bot, tmp_path, monkeypatch, spoil, key, reason
):
    monkeypatch.setattr(media, "DOWNLOAD_LIMIT", 1000)
    content = bot.wecom.media("file", "", b"x" * 100, spoil=spoil)
    content["file"] |= key
    [file] = (await bot.hear(content)).attachments

    with pytest.raises(Permanent, match=reason) as caught:
        await bot.channel.download(file, tmp_path / "file")

    assert "signed" not in str(caught.value)
    assert not (tmp_path / "file").exists()
