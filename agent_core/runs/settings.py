"""What the operator decides about the agent's work. Light enough to import before the agent stack."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class SubagentType:
    """A kind of sub-agent."""

    description: str  # tells the lead agent when to choose it
    prompt: str
    tools: tuple[str, ...] | None = None  # None: all that a sub-agent may have
    model: str | None = None  # None: the lead agent's
    max_steps: int = 200
    max_minutes: float = 60


SUBAGENT_TYPES = {
    "general-purpose": SubagentType(
        "any self-contained job", "Do the task thoroughly, and check your result."
    ),
    "research": SubagentType(
        "finds and reads sources",
        "Find the facts. Prefer primary sources, cross-check what matters, and give the source of each "
        "claim. Say what you could not establish.",
    ),
    "code": SubagentType(
        "writes, runs and tests code",
        "Read the code before you change it. Make the smallest change that works, and run it to prove that.",
    ),
    "analysis": SubagentType(
        "computes figures and charts from data",
        "Inspect the data before you compute. Compute every figure with code, and state your assumptions "
        "and any rows that you left out.",
    ),
}


@dataclass(frozen=True)
class RunSettings:
    instructions: str = ""
    room_instructions: Mapping[str, str] = field(default_factory=dict)  # by "platform:chat"
    # For one run with all its sub-agents:
    max_steps: int = 1_000
    max_minutes: float = 240
    max_tokens: int = 30_000_000
    max_subagents: int = 12  # at once
    kinds: Mapping[str, SubagentType] = field(default_factory=lambda: SUBAGENT_TYPES)
    summary_model: str | None = None  # None: the conversation's
    memory_model: str | None = None


@runtime_checkable
class OptionalTools(Protocol):
    """A section of the settings that decides whether some tools are offered."""

    @property
    def absent_tools(self) -> Collection[str]: ...
