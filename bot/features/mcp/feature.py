"""The MCP feature: the model uses the tools of Model Context Protocol servers."""

from agent_core.features.mcp.settings import McpSettings
from bot.feature import Feature
from bot.features.mcp import checks

FEATURE = Feature(
    settings=McpSettings,
    toolset="agent_core.features.mcp.toolset:McpToolset",
    checks={"mcp": checks.check_mcp},
)
