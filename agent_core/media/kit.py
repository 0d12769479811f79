"""Media tools."""

from agent_core.tools.kit import Kit


class MediaKit(Kit):
    pass
