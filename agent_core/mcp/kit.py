"""Mcp tools."""

from agent_core.tools.kit import Kit


class McpKit(Kit):
    pass
