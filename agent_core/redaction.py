"""Keeps the configured keys and tokens out of any text that is stored, logged, sent or shown to a model."""

import re
from collections.abc import Iterable
from urllib.parse import quote

MARK = "[redacted]"
SHORTEST = 8  # below this a "key" is a placeholder such as "ollama", and hiding it would mangle prose


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {
            form for value in values if len(value) >= SHORTEST for form in (value, quote(value, safe=""))
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

    def redact(self, text: str) -> str:
        return self._pattern.sub(MARK, text) if self._pattern.pattern else text
