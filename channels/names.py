"""A person's name as a mention shows it. Its owner chose it, so it may be anything."""

import unicodedata

from channels.messages import User

MAX_NAME_BYTES = 40  # ten mentions then fit within 600 of any platform's units


def mention_name(user: User) -> str:
    """Short, on one line, and with no character that could open a tag, a link or code."""
    return _tame(user.name) or _tame(user.id) or "?"


def _tame(name: str) -> str:
    kept = (char if unicodedata.category(char)[0] in "LMN" or char in "._'-" else " " for char in name)
    return " ".join("".join(kept).split()).encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip()
