"""The guided set-up, typed at through a real terminal. Every URL is typed over with a fake's."""

import pytest

from bot.settings import load_settings
from tests.fakes.model import FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.screen import Screen

KEY = "sk-it's#a\\secret"


class Terminal(Screen):
    def __init__(self, folder, model, telegram):
        super().__init__()
        self.folder, self.model, self.telegram = folder, model, telegram
        self.saved = folder / "home/.env"
        self.environ = {"CHITAL_HOME": str(self.saved.parent), "TELEGRAM_API_URL": telegram.url}

    async def start(self):
        await self.launch("init", cwd=self.folder, env=self.environ)

    async def give_model(self, provider="6", key=KEY, name="big"):
        await self.answer("Provider", f"{provider}\n")
        await self.answer("URL", f"{self.model.base_url}\n")
        await self.answer("API key", f"{key}\n")
        await self.answer("Model", f"{name}\n")

    def settings(self):
        return load_settings(self.environ, self.folder)


@pytest.fixture
async def terminal(tmp_path):
    async with FakeModel() as model, FakeTelegram() as telegram:
        terminal = Terminal(tmp_path, model, telegram)
        yield terminal
        await terminal.aclose()


def save_before(terminal, text):
    terminal.saved.parent.mkdir()
    terminal.saved.write_text(text)


async def test_checks_the_answers_and_saves_them_for_the_owner_alone(terminal):
    await terminal.start()
    await terminal.give_model()
    await terminal.answer("Telegram token", f"{terminal.telegram.token}\n")
    assert await terminal.end() == 0, terminal.screen

    (model,) = terminal.settings().models
    assert (model.model, model.base_url, model.api_key) == ("big", terminal.model.base_url, KEY)
    assert terminal.settings().channels["telegram"]["bot_token"] == terminal.telegram.token
    assert terminal.model.requests[0].body["model"] == "big"
    assert terminal.telegram.username in terminal.screen
    assert KEY not in terminal.screen
    assert terminal.telegram.token not in terminal.screen
    assert terminal.saved.stat().st_mode & 0o777 == 0o600
    assert terminal.saved.parent.stat().st_mode & 0o777 == 0o700
    assert list(terminal.saved.parent.iterdir()) == [terminal.saved]


async def test_each_mistake_can_be_corrected(terminal):
    refusal = Reply(f"No such model for {KEY}", status=404)
    terminal.model.respond = lambda request: "ok" if request.body["model"] == "big" else refusal
    await terminal.start()
    await terminal.answer("Provider", "9\n")
    await terminal.answer("must be one of", "6\n")
    await terminal.answer("URL", "not a url\n")
    await terminal.answer("not a plain URL", f"{terminal.model.base_url}/chat/completions\n")
    await terminal.answer("API key", f"{KEY}\n")
    await terminal.answer("Model", "bgi\n")
    await terminal.answer("did not work", "\n")
    await terminal.answer(f"URL [{terminal.model.base_url}]", "\n")
    await terminal.answer("Enter keeps it", "\n")
    await terminal.answer("Model [bgi]", "big\n")
    for wrong, prompt in (("nonsense", "Telegram token"), ("1:wrong", "did not work")):
        await terminal.answer(prompt, f"{wrong}\n")
    await terminal.answer("did not work", f"{terminal.telegram.token}\n")
    assert await terminal.end() == 0, terminal.screen

    assert [(model.model, model.api_key) for model in terminal.settings().models] == [("big", KEY)]
    assert terminal.settings().channels["telegram"]["bot_token"] == terminal.telegram.token
    assert KEY not in terminal.screen


async def test_keeps_the_rest_of_the_file_and_names_what_overrides_it(terminal):
    save_before(terminal, "\ufeff# mine\r\nexport openai_api_key=old\r\nCHITAL_MAX_RUNS=7")
    (terminal.folder / ".env").write_text("OPENAI_BASE_URL=http://127.0.0.1/other")
    await terminal.start()
    await terminal.give_model(provider="5", key="", name="")
    await terminal.answer("Telegram token", "\n")
    assert await terminal.end() == 0, terminal.screen

    found = terminal.settings()
    assert (found.max_runs, found.models[0].model, found.models[0].api_key) == (7, "qwen3", "")
    assert terminal.saved.read_text().startswith("# mine\n")
    assert terminal.saved.stat().st_mode & 0o777 == 0o600
    assert f"OPENAI_BASE_URL in {terminal.folder}/.env overrides" in terminal.screen
    assert terminal.screen.count("overrides what") == 1


async def test_telegram_can_be_added_to_a_model_that_is_set(terminal):
    save_before(terminal, f"CHITAL_MODEL=big\nOPENAI_BASE_URL={terminal.model.base_url}\n")
    await terminal.start()
    await terminal.answer("Keep big", "\n")
    await terminal.answer("Telegram token", f"{terminal.telegram.token}\n")
    assert await terminal.end() == 0, terminal.screen
    assert (terminal.settings().models[0].model, list(terminal.settings().channels)) == ("big", ["telegram"])


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [("\x03", 130, ""), ("\x04", 2, "nothing was saved")],
)
async def test_leaving_halfway_writes_nothing(terminal, keys, status, words):
    await terminal.start()
    await terminal.give_model()
    await terminal.answer("Telegram token", keys)
    assert await terminal.end() == status
    assert words in terminal.screen
    assert "Traceback" not in terminal.screen
    assert not terminal.saved.parent.exists()
