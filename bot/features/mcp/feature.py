"""The MCP feature: the model uses the tools of Model Context Protocol servers."""

from bot.feature import Feature
from bot.features.mcp import checks, settings
from bot.settings import Section

FEATURE = Feature(
    settings=Section(settings.KEYS, lambda sources, _: settings.read(sources, sources.mcp_servers)),
    toolset="agent_core.features.mcp.toolset:McpToolset",
    checks={"mcp": checks.check_mcp},
)
