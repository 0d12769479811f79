"""Keeps the configured keys and tokens out of any text that is stored, logged, sent or shown to a model."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

REDACTED_TEXT = "[redacted]"
MIN_SECRET_CHARS = 8  # below this a "key" is a placeholder such as "ollama", and hiding it would mangle prose


class SecretRedactor:
    """Replaces each of the given secrets with "[redacted]"."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {form for value in values if len(value) >= MIN_SECRET_CHARS for form in _spellings(value)}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

    def redact(self, text: str) -> str:
        return self._pattern.sub(REDACTED_TEXT, text) if self._pattern.pattern else text

    def redact_values(self, data: Any) -> Any:
        """Redact the keys, texts and numbers of JSON data. A number that holds a secret becomes a text."""
        if isinstance(data, dict):
            return {self.redact_values(key): self.redact_values(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.redact_values(item) for item in data]
        if isinstance(data, int | float) and self.redact(str(data)) != str(data):
            return REDACTED_TEXT
        return self.redact(data) if isinstance(data, str) else data

    def redact_json(self, text: str) -> str:
        """Redact a JSON document so that it stays valid. One with no secret comes back as it was written."""
        data = json.loads(text)
        hidden = self.redact_values(data)
        return text if hidden == data else json.dumps(hidden, ensure_ascii=False)


def _spellings(value: str) -> set[str]:
    """Return a value as it is, as it appears in a URL, and as it appears in JSON."""
    in_json = (json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    return {value, quote(value, safe=""), *in_json}
