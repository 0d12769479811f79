"""Web tools."""

from agent_core.tools.kit import Kit


class WebKit(Kit):
    pass
