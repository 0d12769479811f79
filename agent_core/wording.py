"""The core chooses what to say. The application's catalogue has the words."""

import re
from typing import Protocol


class Wording(Protocol):
    def __call__(self, language: str, key: str, /, **values: object) -> str:
        """Markdown in which each value reads as plain text."""


def fenced(text: str) -> str:
    """Markdown that shows `text` as it is, whatever it holds."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
