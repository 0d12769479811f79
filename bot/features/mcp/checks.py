"""Checks for `chital doctor` that each MCP server can be used."""

from agent_core.features.mcp.settings import McpOptions
from bot.common.findings import Check, Finding
from bot.settings import Settings


async def check_mcp(settings: Settings) -> Check:
    if not settings.sections[McpOptions].servers:
        return
    from agent_core.features.mcp.checks import examine

    for passed, text in await examine(settings.sections[McpOptions], settings.secrets):
        yield Finding("ok" if passed else "FAIL", text)
