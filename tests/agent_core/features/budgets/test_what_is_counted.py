"""Whatever a provider may bill is in the usage, through the whole bot."""

import asyncio
import base64

import pytest

from agent_core.llm import pool
from agent_core.llm.media_usage import media_usage
from agent_core.llm.model_facts import with_media_price
from agent_core.llm.spec import ModelSpec
from agent_core.settings import SettingsError
from bot.app.settings import load_settings
from tests.agent_core.agent.team import configure
from tests.agent_core.features.media.test_generation import CLIP, Provider, generate, picture
from tests.fakes.model import MODEL_NAME, Reply
from tests.fakes.telegram_records import File
from tests.stage import ANA

FREE = [{"name": MODEL_NAME, "pricing": {"input_per_million": 0, "output_per_million": 0}}]


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


def costs(stage, model):
    return [cost for (cost,) in stage.rows(f"SELECT cost FROM usage WHERE model = '{model}' ORDER BY id")]


async def test_a_silent_model_is_announced_and_its_stopped_call_is_counted(stage, monkeypatch):
    monkeypatch.setattr(pool, "MAX_SILENCE_SECONDS", 0.1)
    stage.model.respond = lambda _: Reply(delay=300)
    await stage.start()
    stage.telegram.say(ANA, "work")
    await stage.sees(ANA, "slow to answer")
    await stage.ask(ANA, "/stop")
    assert stage.rows("SELECT input_tokens > 100, output_tokens FROM usage") == [(True, 0)]
    assert (await stage.ask(ANA, "/usage")).startswith("The last task: ~")


async def test_a_call_that_a_crash_cut_off_is_counted(stage):
    stage.model.respond = lambda _: asyncio.sleep(300)
    stage.spawn()
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: stage.model.requests)
    await stage.kill()
    stage.model.respond = lambda _: "Done."
    await stage.start()
    await stage.sees(ANA, "Done.")
    assert stage.rows("SELECT estimated, input_tokens > 100 FROM usage ORDER BY id") == [(1, 1), (0, 1)]


async def test_pictures_and_video_spend_a_budget_in_money(stage):
    configure(stage, {"models": FREE, "budgets": {"person_per_day": {"cost": 1}}})
    async with Provider() as provider:
        await stage.start(
            CHITAL_IMAGE_MODEL="artist",
            CHITAL_IMAGE_URL=provider.url,
            CHITAL_VIDEO_MODEL="director",
            CHITAL_VIDEO_URL=provider.url,
            CHITAL_VIDEO_PRICE="0.1",
        )
        assert "CHITAL_IMAGE_PRICE" in await generate(stage, "generate_image")
        assert not provider.seen

        await stage.restart(CHITAL_IMAGE_PRICE="0.25 USD")
        provider.answers = [(400, "No"), {"data": [{"b64_json": base64.b64encode(picture()).decode()}]}]
        assert "400" in await generate(stage, "generate_image")
        assert "Saved" in await generate(stage, "generate_image")
        provider.answers = [{"id": "job", "seconds": "8"}, {"status": "completed"}, CLIP]
        with pytest.raises(IndexError):  # the model is not asked again
            await generate(stage, "generate_video")
    assert (costs(stage, "artist"), costs(stage, "director")) == ([0.25], [pytest.approx(0.8)])
    assert any("is spent" in text for text in stage.texts(ANA))


async def test_a_voice_note_is_counted_at_an_unknown_price_and_a_spent_budget_refuses_it(stage):
    configure(stage, {"models": FREE, "budgets": {"person_per_day": {"tokens": 100}}})
    stage.model.transcript = "hello"
    await stage.start(CHITAL_TRANSCRIPTION_MODEL="ears")
    for _ in range(2):
        answer = await stage.ask(ANA, "", file=File("voice.oga", b"OggS" + bytes(60_000), "voice"))
        assert "is spent" in answer
    assert costs(stage, "ears") == [None] and not stage.model.requests
    assert "cost unknown" in await stage.ask(ANA, "/usage")


async def test_known_media_models_have_their_list_prices():
    async def cost(url, name, units, counts=None):
        return media_usage(await with_media_price(ModelSpec(name, name, url)), units, 1, counts).cost

    counts = {"input_tokens": 300, "input_tokens_details": {"text_tokens": 100}, "output_tokens": 1000}
    assert await cost("https://api.openai.com/v1", "gpt-image-1", 1, counts) == pytest.approx(0.0425)
    assert await cost("https://api.groq.com/openai/v1", "whisper-large-v3", 60) == pytest.approx(0.111)


def test_a_bad_price_is_explained(stage):
    with pytest.raises(SettingsError, match=r"CHITAL_IMAGE_PRICE.*such as 0\.04"):
        load_settings(stage.env | {"CHITAL_IMAGE_MODEL": "a", "CHITAL_IMAGE_PRICE": "cheap"}, stage.folder)
