"""Guided set-up on a terminal: ask for a model and a Telegram token, check them, and save them."""

import getpass
import os
import signal
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agent_core.models.spec import ModelError, ModelSpec
from bot.settings import Settings, SettingsError
from bot.settings.files import dotenv_lines
from bot.settings.models import OPENAI_URL, base_url
from bot.settings.values import Value
from channels.errors import ChannelError
from channels.platforms import PLATFORMS

NO_MODEL = (
    "No model is set. Set CHITAL_MODEL and OPENAI_API_KEY (and OPENAI_BASE_URL, unless it is OpenAI's), "
    "or run `chital init` on a terminal. With no key yet, try `make demo`."
)


@dataclass(frozen=True)
class Provider:
    name: str
    url: str = ""
    model: str = ""
    key: str = ""


PROVIDERS = {
    "1": Provider("OpenAI", OPENAI_URL, "gpt-5-mini"),
    "2": Provider("DeepSeek", "https://api.deepseek.com/v1", "deepseek-flash"),
    "3": Provider("Qwen", "https://dashscope.aliyuncs.com/compatible-mode/v1", "qwen-plus"),
    "4": Provider("OpenRouter", "https://openrouter.ai/api/v1", "openrouter/auto"),
    "5": Provider("Ollama, on this machine", "http://127.0.0.1:11434/v1", "qwen3"),
    "6": Provider("Another OpenAI-compatible URL"),
}


async def first_run(settings: Settings) -> None:
    """Saves everything or nothing. Ctrl-C passes through, and the end of input is a `SettingsError`."""
    try:
        answers = await _ask_for_model(settings) | await _ask_for_telegram(settings)
    except EOFError:
        print()
        raise SettingsError("Set-up ended early, and nothing was saved. Run `chital init` again.") from None
    if not answers:
        print("Nothing was changed.")
        return
    file = settings.home / ".env"
    try:
        _save(file, answers)
    except OSError as error:
        raise SettingsError(
            f"{file} cannot be written: {error.strerror}. Set CHITAL_HOME to a folder that you may write in."
        ) from None
    print(f"\nSaved in {file}, which only you can read.")
    for name, answer in answers.items():
        if (override := settings.overrides.get(name)) and override.written != answer:
            print(f"Note: {override} overrides what was saved. Remove it there.")


async def _ask_for_model(settings: Settings) -> dict[str, str]:
    print("Chital needs a model that can call tools. With no key yet, press Ctrl-C and try `make demo`.\n")
    menu = {number: provider.name for number, provider in PROVIDERS.items()}
    if settings.models:
        menu = {"0": f"Keep {settings.models[0].name}", **menu}
    print("\n".join(f"  {number}  {name}" for number, name in menu.items()), end="\n\n")
    providers = dict(PROVIDERS)
    choice = next(iter(menu))
    while (choice := _ask("Provider", lambda answer: answer.choice(menu, ""), choice)) != "0":
        tried = providers[choice] = _ask_for_details(providers[choice])
        print("Checking the model...")
        # Imported late: the model's libraries take seconds to load.
        from agent_core.models.chat import check_model

        try:
            await check_model(ModelSpec(tried.model, tried.model, tried.url, tried.key))
        except ModelError as error:
            _report(error, tried.key)
            print("Correct what is wrong. Enter keeps an answer.\n")
        else:
            print(f"{tried.model} answered.")
            return {"CHITAL_MODEL": tried.model, "OPENAI_BASE_URL": tried.url, "OPENAI_API_KEY": tried.key}
    return {}


def _ask_for_details(provider: Provider) -> Provider:
    url = _ask("URL", base_url, provider.url)
    hint = "Enter keeps it" if provider.key else "Enter if it needs none"
    while not (key := _ask_hidden(f"API key (hidden; {hint})") or provider.key) and url == OPENAI_URL:
        print("OpenAI needs a key.")
    return replace(provider, url=url, key=key, model=_ask("Model", Value.text, provider.model))


async def _ask_for_telegram(settings: Settings) -> dict[str, str]:
    print("\nTo use Telegram, send /newbot to @BotFather there, and paste the token that it gives you.")
    hint = "Enter keeps the present one" if "telegram" in settings.channels else "Enter skips"
    while token := _ask_hidden(f"Telegram token (hidden; {hint})"):
        try:
            name = await _check_telegram({**settings.channel_extras["telegram"], "bot_token": token})
        except ChannelError as error:
            _report(error, token)
        else:
            print(f"Telegram knows the bot as {name}.")
            return {"TELEGRAM_BOT_TOKEN": token}
    return {}


async def _check_telegram(options: Mapping[str, str]) -> str:
    channel = PLATFORMS["telegram"].open(options)
    try:
        return await channel.check()
    finally:
        await channel.close()


def _report(error: Exception, secret: str) -> None:
    text = str(error).replace(secret, "***") if secret else str(error)
    print("That did not work:", "".join(char if char.isprintable() else " " for char in text))


def _ask(question: str, parse: Callable[[Value], str], default: str) -> str:
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while True:
        if answer := _read(input, prompt).strip() or default:
            try:
                return parse(Value("", "That", answer))
            except SettingsError as error:
                print(error)


def _ask_hidden(question: str) -> str:
    while True:
        try:
            return Value("", "That", _read(getpass.getpass, f"{question}: ")).credential()
        except SettingsError as error:
            print(error)


def _read(reader: Callable[[str], str], prompt: str) -> str:
    # The event loop's own handler would not act on Ctrl-C until the line was finished.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return reader(prompt)
    finally:
        signal.signal(signal.SIGINT, handler)


def _save(file: Path, answers: Mapping[str, str]) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = file.resolve()  # if it is a link, it stays one
    lines = dotenv_lines(file) if file.exists() else []
    text = "".join(line.original.string for line in lines if (line.key or "").upper() not in answers)
    if text and not text.endswith("\n"):
        text += "\n"
    for name, answer in answers.items():
        escaped = answer.replace("\\", "\\\\").replace("'", "\\'")
        text += f"{name}='{escaped}'\n"
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".env.")  # mode 600 from the start
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
