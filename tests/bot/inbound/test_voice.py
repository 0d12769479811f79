"""Voice notes that cannot be turned into words."""

import pytest

from tests.fakes.telegram import File
from tests.stage import ANA, last_said

NOTE = File("voice.oga", b"OggS" + bytes(100), "voice", "audio/ogg")


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


async def test_with_no_transcription_model_it_says_so_and_fetches_nothing(stage):
    await stage.start()

    assert "no transcription model" in await stage.ask(ANA, "", file=NOTE)
    assert stage.model.requests == []

    assert await stage.ask(ANA, "its caption", file=NOTE) == "ok"
    assert "its caption" in last_said(stage.model.requests[-1])
    assert "cannot be read" in last_said(stage.model.requests[-1])
    assert not any(call.method == "getFile" for call in stage.telegram.calls)


@pytest.mark.parametrize(("path", "reason"), [("/v1", "no speech"), ("/elsewhere", "HTTP 404")])
async def test_a_failed_transcription_is_the_only_answer_and_the_next_message_works(stage, path, reason):
    await stage.start(CHITAL_TRANSCRIPTION_MODEL="ears", CHITAL_TRANSCRIPTION_URL=stage.model.url + path)

    [line] = (await stage.ask(ANA, "", file=NOTE)).splitlines()

    assert "voice note" in line
    assert reason in line
    assert stage.model.requests == []
    assert list(stage.home.glob("downloads/*")) == []
    assert await stage.ask(ANA, "typed instead") == "ok"


async def test_a_caption_is_answered_even_if_its_voice_note_fails(stage):
    await stage.start(CHITAL_TRANSCRIPTION_MODEL="ears")

    notice, answer = (await stage.ask(ANA, "its caption", file=NOTE)).splitlines()

    assert ("no speech" in notice, answer) == (True, "ok")
    assert "Could not fetch the voice note" in last_said(stage.model.requests[-1])
