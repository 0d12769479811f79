"""What a run tells those who watch it. All but `Text` are stored, numbered per run."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["answered", "asked", "stopped", "failed", "limited", "timed_out"]


@dataclass(frozen=True)
class Queued:
    pass


@dataclass(frozen=True)
class Started:
    """Sent again when a run is resumed."""


@dataclass(frozen=True)
class Plan:
    todos: list[dict[str, str]]  # each has a content and a status


@dataclass(frozen=True)
class Step:
    tool: str
    description: str = ""


@dataclass(frozen=True)
class Subtask:
    position: int  # tells it from the others of its run
    id: str  # the model's name for it, if any
    label: str
    after: list[str]
    state: str  # waiting, running, or the status that it ended with


@dataclass(frozen=True)
class Delayed:
    reason: Literal["sandbox", "model"]


@dataclass(frozen=True)
class Parked:
    """It waits for approval. The decision queues it again."""


@dataclass(frozen=True)
class Text:
    delta: str
    first: bool  # of a model call: whatever was streamed before is void


@dataclass(frozen=True)
class Ended:
    outcome: Outcome


StoredEvent = Queued | Started | Plan | Step | Subtask | Delayed | Parked | Ended
Event = StoredEvent | Text
