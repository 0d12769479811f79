"""Reads mcp settings."""

from agent_core.mcp.options import McpOptions
from bot.settings.sources import Sources

KEYS: tuple[str, ...] = ()  # of config.yaml


def read(sources: Sources) -> McpOptions:
    return McpOptions()
