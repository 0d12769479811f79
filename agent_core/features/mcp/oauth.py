"""Gets bearer tokens for an MCP server through the OAuth client credentials and refresh token grants."""

import asyncio
import base64
import hashlib
import math
import re
import time
from collections.abc import AsyncGenerator, Callable
from urllib.parse import quote_plus

import httpx2

from agent_core.common import http_clients
from agent_core.features.mcp import refresh_tokens
from agent_core.features.mcp.errors import CallNotSentError
from agent_core.features.mcp.server_spec import OAuth

RENEW_EARLY_SECONDS = 60


class ClientCredentials(httpx2.Auth):
    """Adds a bearer token to each request, or raises CallNotSentError if it cannot get one.

    `hide` is called with each secret that it makes or receives, so that the secret is redacted.
    """

    def __init__(self, settings: OAuth, hide: Callable[[str], None]) -> None:
        self._settings, self._hide = settings, hide
        self._token, self._renew_at = "", 0.0
        self._refresh_token = settings.refresh_token
        self._lock = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        # DELETE ends the session, which must not wait for a new token.
        token = self._token if request.method == "DELETE" else await self._valid_token()
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401 and request.method != "DELETE":  # revoked, so it did not run
            request.headers["Authorization"] = f"Bearer {await self._valid_token(refused=token)}"
            yield request

    async def _valid_token(self, refused: str = "") -> str:
        async with self._lock:
            if self._token == refused or time.monotonic() >= self._renew_at:
                await self._renew_and_save()
            return self._token

    async def _renew_and_save(self) -> None:
        """Renew with the newest refresh token that any process has got, and keep the next one."""
        settings = self._settings
        if not (settings.refresh_token and settings.folder):
            await self._renew()
            return
        # A new token in the settings gets a new file, and so replaces what was saved.
        name = hashlib.sha256(f"{settings.token_url} {settings.refresh_token}".encode()).hexdigest()[:32]
        file = settings.folder / name
        try:
            async with refresh_tokens.locked(file):
                if saved := refresh_tokens.read(file):
                    self._hide(saved)
                    self._refresh_token = saved
                await self._renew()
                refresh_tokens.save(file, self._refresh_token)
        except OSError as error:
            raise CallNotSentError(
                f"its refresh token cannot be kept in {settings.folder} ({error.strerror}). "
                "Check that folder's rights and free space"
            ) from None

    async def _renew(self) -> None:
        response = await self._request_token()
        try:
            grant = response.json()
            token, lifetime = grant["access_token"], float(grant.get("expires_in") or math.inf)
            if not re.fullmatch(r"[!-~]+", token):
                raise ValueError
        except (ValueError, LookupError, TypeError):
            raise CallNotSentError("its oauth.token_url sent no access token. Check the address") from None
        self._hide(token)
        if self._refresh_token and isinstance(renewed := grant.get("refresh_token"), str) and renewed:
            self._hide(renewed)
            self._refresh_token = renewed  # the provider may have revoked the old one
        self._token = token
        self._renew_at = time.monotonic() + max(lifetime - RENEW_EARLY_SECONDS, lifetime / 2)

    async def _request_token(self) -> httpx2.Response:
        """Ask with `resource`, then without it, since some providers, such as Entra ID, refuse it."""
        settings = self._settings
        form = {"grant_type": "client_credentials", **settings.form}
        if self._refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        forms = [{"resource": settings.resource, **form}, form] if settings.resource else [form]
        http = await asyncio.to_thread(
            http_clients.new_client, headers={"Accept": "application/json"}, timeout=20
        )
        try:
            async with http:
                for attempt in forms:
                    if (response := await self._post(http, attempt)).status_code not in (400, 403):
                        break
        except httpx2.HTTPError as error:
            raise CallNotSentError(
                f"its oauth.token_url cannot be reached ({type(error).__name__})"
            ) from None
        if not response.is_success:
            raise CallNotSentError(
                f"its oauth.token_url answered HTTP {response.status_code}. "
                f"Check client_id, client_secret and {'refresh_token' if self._refresh_token else 'scope'}"
            )
        return response

    async def _post(self, http: httpx2.AsyncClient, form: dict[str, str]) -> httpx2.Response:
        """Send the client's secret in the form, then in a header: some providers accept only one way."""
        settings = self._settings
        client = {"client_id": settings.client_id, "client_secret": settings.client_secret}
        given = {name: text for name, text in client.items() if text}
        first = await http.post(settings.token_url, data=form | given)
        if first.status_code not in (400, 401) or not settings.client_secret:
            return first
        self._hide(basic := base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode())
        second = await http.post(settings.token_url, data=form, headers={"Authorization": f"Basic {basic}"})
        return first if second.status_code == 401 else second  # an answer other than 401 is more useful
