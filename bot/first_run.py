"""Guided set-up on a terminal: ask for a model and the platforms' credentials, check them, and save them."""

import functools
import getpass
import os
import pkgutil
import signal
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agent_core.models.spec import ModelSpec
from agent_core.redaction import Secrets
from bot import commands, doctor
from bot.settings import Settings, SettingsError, adapters
from bot.settings.files import dotenv_lines
from bot.settings.platforms import read_option
from bot.settings.servers import OPENAI_URL, read_url
from bot.settings.sources import SECRET_NAME
from bot.settings.values import Value
from bot.texts import Texts
from channels.platforms import PLATFORMS

NO_MODEL = (
    "No model is set. Set CHITAL_MODEL and OPENAI_API_KEY (and OPENAI_BASE_URL, unless it is OpenAI's), "
    "or run `chital init` on a terminal. With no key yet, try `make demo`."
)
YES_OR_NO = ("yes", "y", "no", "n")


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
        answers = await _ask_for_model(settings) | await _ask_for_channels(settings)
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
        override = settings.overrides.get(name) or settings.overrides.get(f"{name}_FILE")
        if override and override.written != answer:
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
        spec = ModelSpec(tried.model, tried.model, tried.url, tried.key)
        findings = await doctor.settle(doctor.check_model(spec), doctor.MODEL_SECONDS)
        for finding in findings:
            _tell(finding, tried.key)
        if all(finding.mark != "FAIL" for finding in findings):
            return {"CHITAL_MODEL": tried.model, "OPENAI_BASE_URL": tried.url, "OPENAI_API_KEY": tried.key}
        print("Correct what is wrong. Enter keeps an answer.\n")
    return {}


def _ask_for_details(provider: Provider) -> Provider:
    url = _ask("URL", lambda answer: read_url(answer).url, provider.url)
    hint = "Enter keeps it" if provider.key else "Enter if it needs none"
    while not (key := _ask_hidden(f"API key (hidden; {hint})") or provider.key) and url == OPENAI_URL:
        print("OpenAI needs a key.")
    return replace(provider, url=url, key=key, model=_ask("Model", Value.text, provider.model))


async def _ask_for_channels(settings: Settings) -> dict[str, str]:
    names = {str(number): name for number, name in enumerate(PLATFORMS, 1)}
    typed: dict[str, dict[str, str]] = {name: {} for name in PLATFORMS}
    accepted: dict[str, dict[str, str]] = {}
    default = "0"
    while True:
        print("\nConnect a chat platform? The terminal works without one.\n\n  0  Finish")
        for number, name in names.items():
            note = " (set up)" if name in accepted or name in settings.channels else ""
            print(f"  {number}  {adapters.title(name)}{note}")
        print()
        choice = _ask("Platform", lambda answer: answer.choice(["0", *names, *PLATFORMS], ""), default)
        if choice == "0":
            break
        name, default = names.get(choice, choice), "0"
        present = {**settings.channel_extras[name], **settings.channels.get(name, {})}
        try:
            if not typed[name]:
                _introduce(name)
            if answers := _ask_for_options(name, present | typed[name]):
                typed[name] = answers
                if await _try_channel(settings, name, present | answers):
                    accepted[name] = answers
                else:
                    print("Correct what is wrong, or choose 0. Enter keeps an answer.")
                    default = choice
        except SettingsError as error:
            _tell(doctor.Finding("FAIL", str(error)))
    return {f"{name}_{key}".upper(): text for name in accepted for key, text in accepted[name].items()}


def manifest(name: str) -> str:
    with adapters.loading(name):
        text: str = pkgutil.resolve_name(PLATFORMS[name].manifest)(commands.menu(Texts("en")))
    return text


def _introduce(name: str) -> None:
    if PLATFORMS[name].manifest:
        print(f"\n{manifest(name)}")
    print(f"\n{PLATFORMS[name].guide}")


def _ask_for_options(name: str, present: Mapping[str, str]) -> dict[str, str]:
    """Empty if a credential is left out."""
    answers = {}
    for key, hint in {
        **dict.fromkeys(PLATFORMS[name].required, ""),
        **dict(PLATFORMS[name].questions),
    }.items():
        question = f"{adapters.title(name)} {key.replace('_', ' ')}"
        kept, parse = present.get(key, ""), functools.partial(read_option, key)
        if SECRET_NAME.search(key):
            answer = (
                _ask_hidden(f"{question} (hidden; {'Enter keeps it' if kept else 'Enter skips'})") or kept
            )
        else:
            answer = _ask(f"{question} ({hint})" if hint else question, parse, kept, optional=True)
        if answer:
            answers[key] = answer
        elif key in PLATFORMS[name].required:
            return {}
    return answers


async def _try_channel(settings: Settings, name: str, options: Mapping[str, str]) -> bool:
    """Whether its options are worth saving."""
    if await doctor.would_evict(settings, name, options):
        print(f"{adapters.title(name)} allows a bot one connection, so a check cuts off any copy that runs.")
        if _ask("Check it now? (yes or no)", lambda answer: answer.choice(YES_OR_NO, ""), "no")[0] == "n":
            return True
    print(f"Checking {adapters.title(name)}...")
    check = doctor.check_channel(settings, name, options, evict=True)
    findings = await doctor.settle(check, doctor.CHANNEL_SECONDS)
    for finding in findings:
        _tell(finding, *(text for key, text in options.items() if SECRET_NAME.search(key)), *settings.secrets)
    return all(finding.mark != "FAIL" for finding in findings)


def _tell(finding: doctor.Finding, *secrets: str) -> None:
    opening = {"ok": "", "warn": "Note: ", "FAIL": "That did not work: "}[finding.mark]
    print(opening + finding.safe_text(Secrets(secrets)))


def _ask(question: str, parse: Callable[[Value], str], default: str, *, optional: bool = False) -> str:
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while True:
        if answer := _read(input, prompt).strip() or default:
            try:
                return parse(Value("", "That", answer))
            except SettingsError as error:
                print(error)
        elif optional:
            return ""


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
    kept = (line for line in lines if (line.key or "").upper().removesuffix("_FILE") not in answers)
    text = "".join(line.original.string for line in kept)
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
