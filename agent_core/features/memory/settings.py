"""The settings of the memory feature."""

from agent_core.settings import Section, setting
from agent_core.settings.field_types import ModelName, Switch


class MemorySettings(Section):
    """The bot learns facts from conversations, and recalls them later."""

    heading = "Memory"

    memory_learning: Switch = setting(
        True, "Whether the bot learns facts from conversations by itself", variable="CHITAL_MEMORY_LEARNING"
    )
    memory_model: ModelName = setting(
        None,
        "The name of the model that [learns facts](../guides/memory.md) from conversations",
        variable="CHITAL_MEMORY_MODEL",
        shown_default="the conversation's",
    )
