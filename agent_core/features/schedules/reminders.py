"""Marks the schedules that are only words to send. They need no model, so no outage can delay them."""

MARK = "🔔 "  # at the start of the stored prompt, where people see it too


def mark(words: str) -> str:
    return MARK + words.removeprefix(MARK)


def is_reminder(prompt: str) -> bool:
    return prompt.startswith(MARK)
