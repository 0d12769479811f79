"""Loads and formats the bot's translated messages, from texts.toml here and in each feature's folder."""

import functools
import tomllib
from pathlib import Path

from channels.markdown import escape

LANGUAGES = ("en", "zh")
MAX_VALUE_CHARS = 1_000

_BOT = Path(__file__).parents[1]


class Texts:
    """Looks up a message by its language and key."""

    def __init__(self, default_language: str) -> None:
        self._default = default_language
        self.catalogue = _read_catalogue()

    def __call__(self, language: str, key: str, /, **values: object) -> str:
        """Return a message as Markdown, with its values escaped. `language` is a platform's tag, or empty."""
        code = language[:2].lower()
        template = self.catalogue[key][code if code in LANGUAGES else self._default]
        return template.format_map({name: plain(value) for name, value in values.items()})


def plain(value: object, max_chars: int = MAX_VALUE_CHARS) -> str:
    """Shorten a value and escape it, so that it reads as one line of plain text in Markdown."""
    text = str(value)
    return escape(text if len(text) <= max_chars else f"{text[:max_chars]}…")


def duration(seconds: float) -> str:
    """Format seconds as M:SS or H:MM:SS."""
    minutes, second = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


@functools.cache
def _read_catalogue() -> dict[str, dict[str, str]]:
    return {
        f"{section}.{name}": entry
        for file in sorted([_BOT / "common/texts.toml", *_BOT.glob("features/*/texts.toml")])
        for section, entries in tomllib.loads(file.read_text("utf-8")).items()
        for name, entry in entries.items()
    }
