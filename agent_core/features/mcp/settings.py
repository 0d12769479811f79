"""Settings. Light enough to import before the agent stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class OAuth:
    """The client credentials grant, or with a refresh token, that one."""

    token_url: str = field(repr=False)
    client_id: str
    client_secret: str = field(repr=False)
    form: Mapping[str, str] = field(default_factory=dict, repr=False)  # scope, audience and the like
    refresh_token: str = field(default="", repr=False)
    resource: str = field(default="", repr=False)  # it is left out for a provider that refuses it


@dataclass(frozen=True)
class SignIn:
    """The authorization code grant, for which a person signs in with a browser."""

    folder: Path  # it holds the tokens, and does not exist before the first sign-in
    scopes: tuple[str, ...] | None = None  # None stands for those that the server suggests
    resource: str | None = field(default=None, repr=False)  # None is discovered, and "" is not sent
    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    client_metadata_url: str = ""
    redirect_uri: str = ""

    @property
    def marker(self) -> Path:
        """Each sign-in touches this file, so that a running bot connects without delay."""
        return self.folder / "signed-in"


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
    sign_in: SignIn | None = None  # unless the settings give other credentials


@dataclass(frozen=True)
class McpSettings:
    servers: tuple[ServerSpec, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
