"""Marks the schedules that are only words to send. They need no model, so no outage can delay them."""

MARK = "🔔 "  # at the start of the stored prompt, where people see it too


def mark(prompt: str, *, is_reminder: bool) -> str:
    """Return the prompt to store. A mark that the model has copied from another schedule does not count."""
    return (MARK if is_reminder else "") + prompt.strip().lstrip(MARK)


def is_reminder(prompt: str) -> bool:
    return prompt.startswith(MARK)
