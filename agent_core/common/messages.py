"""The messages of a conversation. These are stored, so a field may be added but never renamed."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class InputPart:
    """One incoming message. A request may arrive in several: an album, a long paste, a file then words."""

    text: str
    cut: bool = False  # the next part continues where this one stops
    notes: list[str] = field(default_factory=list)  # for the model: quotes, and what became of each file
    images: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ModelToolCall:
    """A tool call as the model requested it."""

    id: str
    name: str
    arguments: str  # always a JSON object, so that a provider will accept it again
    problem: str = ""  # why what the model sent could not be read
    extra: dict[str, Any] = field(default_factory=dict)  # opaque fields that the provider wants back


@dataclass(frozen=True)
class Message:
    """One entry in a run's transcript. Its role decides which fields are used."""

    role: Literal["user", "assistant", "tool", "note"]  # a note is from us to the model
    text: str

    # From a user
    speaker_id: int | None = None
    preface: str = ""  # who spoke, when, and what came with it
    facts: list[int] = field(default_factory=list)  # by id, so that a forgotten fact leaves the history
    images: list[str] = field(default_factory=list)  # workspace paths; a tool's result may have them too

    # From the model
    calls: list[ModelToolCall] = field(default_factory=list)
    replay: dict[str, Any] = field(default_factory=dict)  # reasoning that its model wants back

    # From a tool
    call_id: str = ""
    files: dict[str, str] = field(default_factory=dict)  # path: why it never reached the outbox, or ""
    ends_run: bool = False
    failed: bool = False
    notices: dict[str, str] = field(default_factory=dict)  # subject: what to tell the user at the end, or ""
    links: list[str] = field(default_factory=list)  # fingerprints of the URLs that a web result held
    private_host: str = ""  # where a web result came from, if that is on a private network


HistoryCursor = tuple[int, int]  # a turn of the conversation, and a position in that turn's run


@dataclass(frozen=True)
class CompactionState:
    """Records how much of a history the model is still shown."""

    since: HistoryCursor = (0, 0)
    trimmed_before: HistoryCursor = (0, 0)
    summary: str = ""  # of what came before `since`

    @classmethod
    def read(cls, stored: dict[str, Any] | None) -> "CompactionState":
        """Rebuild the state from its stored JSON. None means that nothing is compacted yet."""
        if stored is None:
            return cls()
        return cls(tuple(stored["since"]), tuple(stored["trimmed_before"]), stored["summary"])
