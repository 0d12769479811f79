"""The description of one configured MCP server, and of its credentials."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class OAuth:
    """The credentials for OAuth without a browser: the client credentials grant, or a refresh token."""

    token_url: str = field(repr=False)
    client_id: str
    client_secret: str = field(repr=False)
    form: Mapping[str, str] = field(default_factory=dict, repr=False)  # scope, audience and the like
    refresh_token: str = field(default="", repr=False)
    resource: str = field(default="", repr=False)  # it is left out for a provider that refuses it
    folder: Path | None = None  # where a newer refresh token is kept


@dataclass(frozen=True)
class SignIn:
    """The settings for OAuth with a browser, where a person signs in (the authorization code grant)."""

    folder: Path  # it holds the tokens, and does not exist before the first sign-in
    scopes: tuple[str, ...] | None = None  # None means those that the server suggests
    resource: str | None = field(default=None, repr=False)  # None is discovered, and "" is not sent
    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    client_metadata_url: str = ""
    redirect_uri: str = ""

    @property
    def marker(self) -> Path:
        """The file that each sign-in touches, so that a running bot connects without delay."""
        return self.folder / "signed-in"


@dataclass(frozen=True)
class ServerSpec:
    """How to start or reach one MCP server."""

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
