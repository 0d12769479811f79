"""Makes a person's name safe to show in a mention. People choose their names, so a name may hold anything."""

import unicodedata

from channels.messages import User

MAX_NAME_BYTES = 40  # ten mentions then fit within 600 of any platform's units


def mention_name(user: User) -> str:
    """Return a short name on one line, with no character that could open a tag, a link or code."""
    return _sanitise(user.name) or _sanitise(user.id) or "?"


def _sanitise(name: str) -> str:
    kept = (char if unicodedata.category(char)[0] in "LMN" or char in "._'-" else " " for char in name)
    return " ".join("".join(kept).split()).encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip()
