"""The core chooses what to say. The application's catalogue has the words."""

from typing import Protocol


class Wording(Protocol):
    def __call__(self, language: str, key: str, /, **values: object) -> str:
        """Markdown in which each value reads as plain text."""
