"""The settings of runs: their limits, their instructions and the kinds of sub-agent."""

from collections.abc import Collection
from typing import Annotated, Protocol, runtime_checkable

from agent_core.settings import Section, SettingsSources, Value, reader, setting
from agent_core.settings.field_types import AS_WORDS, Count, ModelName, Prose, RoleName, read_room


class SubagentType(Section):
    """The lead agent chooses a kind of sub-agent for each task that it hands over."""

    heading = "Sub-agents"

    description: Prose = setting(
        "", "Tells the lead agent when to choose this kind", shown_default="required for a new kind"
    )
    prompt: Prose = setting("", "Its instructions", shown_default="required for a new kind")
    tools: Annotated[tuple[str, ...] | None, AS_WORDS] = setting(
        None, "Names of its tools", shown_default="all that a sub-agent may have"
    )
    model: ModelName = setting(None, "The name of a configured model", shown_default="the lead agent's")
    max_steps: Count = setting(200, "Maximum model calls for one task")
    max_minutes: Count = setting(60, "Maximum minutes for one task")


SUBAGENT_TYPES = {
    "general-purpose": SubagentType.model_construct(
        description="any self-contained job", prompt="Do the task thoroughly, and check your result."
    ),
    "research": SubagentType.model_construct(
        description="finds and reads sources",
        prompt="Find the facts. Prefer primary sources, cross-check what matters, and give the source of "
        "each claim. Say what you could not establish.",
    ),
    "code": SubagentType.model_construct(
        description="writes, runs and tests code",
        prompt="Read the code before you change it. Make the smallest change that works, and run it to "
        "prove that.",
    ),
    "analysis": SubagentType.model_construct(
        description="computes figures and charts from data",
        prompt="Inspect the data before you compute. Compute every figure with code, and state your "
        "assumptions and any rows that you left out.",
    ),
}


class RoomSettings(Section):
    """These settings apply to one chat."""

    heading = "Rooms"
    refuses_other_keys = True  # a misspelt ceiling would allow too much

    instructions: Prose = setting("", "[Text](../guides/memory.md) that is always in this chat's prompt")
    ceiling: RoleName | None = setting(None, "The highest [role](../guides/team.md#roles) in this chat")


def read_rooms(section: Value, sources: SettingsSources) -> dict[str, RoomSettings]:
    """Read the settings of each chat, by "platform:chat"."""
    rooms = section.named().items()  # a chat's id keeps its letter case and its dashes
    return {read_room(room, name, sources): RoomSettings.read(room, sources) for name, room in rooms}


def _read_subagent_types(section: Value, sources: SettingsSources) -> dict[str, SubagentType]:
    types = dict(SUBAGENT_TYPES)
    for key, entry in section.section().items():
        name = key.replace("_", "-")
        if not isinstance(entry.written, dict) or name in ("agents", "custom-agents"):
            sources.warn(entry, "is not used. Each key here is a kind, with its description and prompt")
            continue
        changed = SubagentType.read(entry, sources)
        if name not in types and not (changed.description and changed.prompt):
            raise entry.error("is a new kind of sub-agent. Give it a description and a prompt")
        changes = {field: getattr(changed, field) for field in changed.model_fields_set}
        types[name] = types.get(name, changed).model_copy(update=changes)
    return types


class RunSettings(Section):
    """These settings apply to every run, which is the work on one request."""

    heading = "Runs and sub-agents"

    instructions: Prose = setting("", "Text that is always in the prompt", variable="CHITAL_INSTRUCTIONS")
    max_steps: Count = setting(
        1_000, "Maximum model calls of one run, including its sub-agents", variable="CHITAL_MAX_STEPS"
    )
    max_minutes: Count = setting(240, "Maximum minutes of one run", variable="CHITAL_MAX_MINUTES")
    max_tokens: Count = setting(
        30_000_000, "Maximum tokens of one run, including its sub-agents", variable="CHITAL_MAX_TOKENS"
    )
    max_subagents: Count = setting(
        12, "Maximum sub-agents of one run at the same time", variable="CHITAL_MAX_SUBAGENTS"
    )
    summary_model: ModelName = setting(
        None,
        "The name of the model that summarises a long conversation",
        variable="CHITAL_SUMMARY_MODEL",
        shown_default="the conversation's",
    )
    kinds: Annotated[dict[str, SubagentType], reader(_read_subagent_types)] = setting(
        SUBAGENT_TYPES,
        "Kinds of sub-agent. Each key changes a built-in kind, or adds a new one",
        key="subagents",
        shown_default=", ".join(f"`{name}`" for name in SUBAGENT_TYPES),
    )
    rooms: Annotated[dict[str, RoomSettings], reader(read_rooms)] = setting(
        {}, "Settings for single chats. Each key is `platform:chat-id`"
    )

    @property
    def room_instructions(self) -> dict[str, str]:
        return {name: room.instructions for name, room in self.rooms.items()}


@runtime_checkable
class OptionalTools(Protocol):
    """A section of the settings that decides whether some tools are offered."""

    @property
    def absent_tools(self) -> Collection[str]: ...
