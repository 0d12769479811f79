"""Settings. Light enough to import before the agent stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class OAuth:
    """The client credentials grant, or with a refresh token, that one."""

    token_url: str = field(repr=False)
    client_id: str
    client_secret: str = field(repr=False)
    form: Mapping[str, str] = field(default_factory=dict, repr=False)  # scope, audience and the like
    refresh_token: str = field(default="", repr=False)


@dataclass(frozen=True)
class ServerSpec:
    name: str
    transport: str  # stdio, sse or http
    description: str = ""
    command: tuple[str, ...] = field(default=(), repr=False)  # with its arguments
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuth | None = None
    handshake_seconds: float = 60  # npx and uvx may have to install the server first
    call_seconds: float = 120
    max_calls: int = 8  # at once


@dataclass(frozen=True)
class McpOptions:
    servers: tuple[ServerSpec, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
