"""Authenticates to an MCP server with a person's OAuth sign-in. The SDK gets and refreshes the tokens."""

import contextlib
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from agent_core.features.mcp.errors import CallNotSentError, McpServerError, SignInRequiredError
from agent_core.features.mcp.server_spec import ServerSpec, SignIn

SHARED_USER_ID = "team"  # the whole team shares one sign-in


def user_auth(url: str, sign_in: SignIn, hide: Callable[[str], None]) -> UserAuth:
    """Return the authentication for a server. Raises McpServerError if the settings cannot be used.

    `hide` is called with each secret before it is used, so that the secret is redacted.
    """
    client = None
    if sign_in.client_id:
        client = RegisteredClient(
            issuer=sign_in.issuer, client_id=sign_in.client_id, client_secret=sign_in.client_secret or None
        )
    left_out = {"resource": None} if sign_in.resource == "" else {}
    try:
        settings = ServerSettings(
            client=client,
            issuer=sign_in.issuer or None,
            scopes=sign_in.scopes,
            resource=sign_in.resource or None,
            # The SDK's own address differs by issuer, so that one provider cannot pose as another.
            allow_fixed_redirect_uri=bool(sign_in.redirect_uri),
            authorization_params=left_out,
            token_params=left_out,
        )
        app = OAuthApp(
            "Chital",
            store=_TokenStore(sign_in.folder, hide),
            client_metadata_url=sign_in.client_metadata_url or None,
            server_settings={url: settings},
        )
    except ValueError as error:
        raise McpServerError(f"its oauth settings cannot be used: {error}") from None
    return app.auth(url, user_id=SHARED_USER_ID)


def to_call_error(spec: ServerSpec, error: OAuthError) -> CallNotSentError:
    """Return an error that says why the request had no valid token, and what to do."""
    command = f"chital mcp login {shlex.quote(spec.name)}"
    if isinstance(error, OAuthUnavailableError) and error.reason != "store_failed":
        return CallNotSentError(f"its sign-in cannot be renewed for now: {describe_error(error)}")
    if not isinstance(error, AuthorizationRequiredError):
        return CallNotSentError(f"its sign-in does not work: {describe_error(error)}. Run `{command}`")
    challenge = error.challenge
    if challenge and challenge.insufficient_scope:
        # The server chooses these words, and a person will paste them into a shell.
        scopes = [scope for scope in challenge.scopes if re.fullmatch(r"\w[\w:./-]*", scope, re.ASCII)]
        command += "".join(f" --scope {scope}" for scope in scopes)
        return SignInRequiredError(f"it needs a sign-in with more rights. Run `{command}`")
    if error.reason != "no_tokens":
        return SignInRequiredError(f"its sign-in has ended. Run `{command}`")
    if challenge and challenge.resource_metadata_url:
        return SignInRequiredError(f"it needs a sign-in. Run `{command}`")
    return CallNotSentError(f"it answered HTTP 401. Check its headers, or sign in with `{command}`")


def describe_error(error: OAuthError) -> str:
    """Return the first sentence of the SDK's message. The rest is advice for programmers."""
    if error.reason == "store_failed":
        return "its tokens, under mcp/sign-ins in the data folder, cannot be read or saved"
    return str(error).partition(". ")[0]


class _TokenStore:
    """Wraps the SDK's token file, which processes can share. No file is created before a sign-in."""

    def __init__(self, folder: Path, hide: Callable[[str], None]) -> None:
        self._folder, self._hide = folder, hide
        self._file = FileOAuthStore(folder, encryption_key=None)

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._file.get(key) if self._folder.exists() else None
        self._hide_secrets(key, value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._hide_secrets(key, value)
        return await self._file.compare_and_set(key, expected, value, ttl)

    def _hide_secrets(self, key: StoreKey, value: str | None) -> None:
        with contextlib.suppress(ValueError):  # the SDK ignores a value that it cannot read
            if value and key.kind == "tokens" and (tokens := StoredTokens.model_validate_json(value).tokens):
                client_secret = tokens.client.client_secret if tokens.client else None
                for secret in (tokens.access_token, tokens.refresh_token, client_secret):
                    if secret:
                        self._hide(secret)
