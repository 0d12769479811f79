"""The settings of the MCP feature: the list of servers."""

import json
from typing import Self

from pydantic import Field

from agent_core.features.mcp.server_reader import COMMON, LOCAL, REMOTE, ServerReader, is_enabled
from agent_core.features.mcp.server_secrets import find_secrets
from agent_core.features.mcp.server_spec import ServerSpec
from agent_core.settings import Section, SettingsError, SettingsSources, Value, setting

MAX_SERVERS = 100

_SERVER_SCHEMA = {"type": "object", "properties": {key: {} for key in (*COMMON, *LOCAL, *REMOTE)}}


class McpSettings(Section):
    """MCP servers give the agent more tools."""

    heading = "MCP"

    servers: tuple[ServerSpec, ...] = setting(
        (),
        "[MCP servers](../guides/mcp.md), by name. You can also write `mcp_servers`",
        key="mcpServers",
        schema={"type": "object", "additionalProperties": _SERVER_SCHEMA},
    )
    secrets: frozenset[str] = Field(default=frozenset(), repr=False)

    @classmethod
    def top_keys(cls) -> list[str]:
        return ["mcpservers", "mcp_servers"]

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        servers: list[ServerSpec] = []
        secrets: set[str] = set()
        for listing in (*(section[key] for key in cls.top_keys()), sources.mcp_servers):
            from_deerflow = listing is sources.mcp_servers
            for name, value in listing.named().items():
                reader = ServerReader(sources, as_deerflow=from_deerflow)
                try:
                    if not is_enabled(value):
                        continue
                    if not 0 < len(name) <= 64 or not name.isprintable() or name in (s.name for s in servers):
                        raise listing.error(
                            "must give each server a name of its own, of at most 64 characters"
                        )
                    servers.append(reader.server(name, value))
                except SettingsError as error:
                    if not from_deerflow:
                        raise
                    sources.warnings.append(f"{error} That server is off.")
                    continue
                secrets |= {*reader.filled, *find_secrets(servers[-1])}
            if len(servers) > MAX_SERVERS:
                raise listing.error(f"has over {MAX_SERVERS} servers. Switch some off")
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        quoted = {json.dumps(secret)[1:-1] for secret in secrets}  # as a server would send one back
        return cls.build(
            {}, sources, servers=tuple(servers), secrets=frozenset(secrets | lines | quoted) - {""}
        )
