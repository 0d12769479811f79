"""Tests the connection to each MCP server, for `chital doctor` and after a sign-in."""

import asyncio
from collections.abc import Collection

from agent_core.features.mcp.server import McpServer
from agent_core.features.mcp.settings import McpSettings


async def check_servers(options: McpSettings, secrets: Collection[str] = ()) -> list[tuple[bool, str]]:
    """Connect to all servers at once, without calling a tool. Return (passed, text) for each finding.

    `secrets` are redacted in addition to the servers' own.
    """
    servers = [McpServer(spec, {*options.secrets, *secrets}, lambda: None) for spec in options.servers]
    problems = await asyncio.gather(*(server.check_connection() for server in servers))
    lines = []
    for server, problem in zip(servers, problems, strict=True):
        title, count = f"MCP server {server.spec.name}", len(server.entries or ())
        if problem:
            lines.append((False, f"{title} is down: {problem}"))
        else:
            lines.append((True, f"{title} has {count} tool{'s' * (count != 1)}."))
        lines += [(False, f"{title}: {why}. Tell the server's makers.") for why in server.unusable]
    return lines
