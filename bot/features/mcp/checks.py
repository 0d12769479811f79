"""Checks for `chital doctor` that each MCP server can be used."""

from agent_core.features.mcp.settings import McpSettings
from bot.common.findings import Check, Finding
from bot.settings import Settings


async def check_mcp(settings: Settings) -> Check:
    if not settings.sections[McpSettings].servers:
        return
    from agent_core.features.mcp.checks import check_servers

    for passed, text in await check_servers(settings.sections[McpSettings], settings.secrets):
        yield Finding("ok" if passed else "FAIL", text)
