"""Implements `chital init`, which asks for a model and platform credentials, checks them and saves them."""

from collections.abc import Mapping
from pathlib import Path

from bot.cli.atomic_file import write_atomically
from bot.cli.init.model import ask_for_model
from bot.cli.init.platforms import ask_for_channels, manifest
from bot.settings import Settings, SettingsError
from bot.settings.files import dotenv_lines

__all__ = ["NO_MODEL_MESSAGE", "first_run", "manifest"]

NO_MODEL_MESSAGE = (
    "No model is set. Set CHITAL_MODEL, with OPENAI_API_KEY or ANTHROPIC_API_KEY (and OPENAI_BASE_URL for "
    "another provider), or run `chital init` on a terminal. With no key yet, try `make demo`."
)


async def first_run(settings: Settings) -> None:
    """Ask the questions, and save all answers or none. The end of input raises `SettingsError`."""
    try:
        answers = await ask_for_model(settings) | await ask_for_channels(settings)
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
        # Anthropic's key alone overrides nothing, and many shells have one.
        if override and override.written != answer and (name, answer) != ("ANTHROPIC_API_KEY", None):
            print(f"Note: {override} overrides what was saved. Remove it there.")


def _save(file: Path, answers: Mapping[str, str | None]) -> None:
    """Update the variables in a .env file atomically. An answer of None removes its variable."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = file.resolve()  # if it is a link, it stays one
    lines = dotenv_lines(file) if file.exists() else []
    kept = (line for line in lines if (line.key or "").upper().removesuffix("_FILE") not in answers)
    text = "".join(line.original.string for line in kept)
    if text and not text.endswith("\n"):
        text += "\n"
    for name, answer in answers.items():
        if answer is not None:
            escaped = answer.replace("\\", "\\\\").replace("'", "\\'")
            text += f"{name}='{escaped}'\n"
    with write_atomically(file, ".env.") as stream:
        stream.write(text.encode())
