"""The text that each run is writing, so that a reader who comes late gets its start. It is never stored."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_core.common.events import Text
from agent_core.common.redaction import MIN_SECRET_CHARS, SecretRedactor
from agent_core.common.signals import RunEvent

MAX_DRAFTS = 1_024  # word that a run has ended may be lost on its way from another process


@dataclass
class DraftPosition:
    """How far one reader has come in one draft."""

    deltas: list[str]
    taken: int = 0
    held: str = ""
    begun: bool = False


class Drafts:
    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets, self._values = (
            SecretRedactor(secrets),
            [value for value in secrets if len(value) >= MIN_SECRET_CHARS],
        )
        self.by_run: dict[int, list[str]] = {}

    def notice(self, signal: RunEvent) -> None:
        if not isinstance(event := signal.event, Text):
            self.by_run.pop(signal.run_id, None)
        elif event.first:
            self.by_run[signal.run_id] = [event.delta]
            if len(self.by_run) > MAX_DRAFTS:
                del self.by_run[next(iter(self.by_run))]
        elif signal.run_id in self.by_run:
            self.by_run[signal.run_id].append(event.delta)

    def read(self, reading: DraftPosition) -> str:
        """What is new. An ending that may be the start of a secret waits for what follows it."""
        text = self._secrets.redact(reading.held + "".join(reading.deltas[reading.taken :]))
        end = min((_start_of(value, text) for value in self._values), default=len(text))
        reading.taken, reading.held = len(reading.deltas), text[end:]
        return text[:end]


def _start_of(secret: str, text: str) -> int:
    at = text.find(secret[0], max(len(text) - len(secret), 0))
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(secret[0], at + 1)
    return at if at >= 0 else len(text)
