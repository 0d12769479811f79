"""Bearer tokens from the OAuth client credentials and refresh token grants."""

import asyncio
import base64
import math
import re
import time
from collections.abc import AsyncGenerator, Callable
from urllib.parse import quote_plus

import httpx2

from agent_core.features.mcp.errors import CallNotSentError
from agent_core.features.mcp.settings import OAuth

RENEW_EARLY_SECONDS = 60  # seconds


class ClientCredentials(httpx2.Auth):
    """Raises `NotSent` if it can get no token. `hide` is told of each secret that it makes or obtains."""

    def __init__(self, settings: OAuth, hide: Callable[[str], None]) -> None:
        self._settings, self._hide = settings, hide
        self._token, self._renew_at = "", 0.0
        self._refresh_token = settings.refresh_token
        self._lock = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        token = self._token if request.method == "DELETE" else await self._current()  # a farewell is brief
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401 and request.method != "DELETE":  # revoked, so it did not run
            request.headers["Authorization"] = f"Bearer {await self._current(refused=token)}"
            yield request

    async def _current(self, refused: str = "") -> str:
        async with self._lock:
            if self._token == refused or time.monotonic() >= self._renew_at:
                response = await self._ask()
                try:
                    grant = response.json()
                    token, life = grant["access_token"], float(grant.get("expires_in") or math.inf)
                    if not re.fullmatch(r"[!-~]+", token):
                        raise ValueError
                except (ValueError, LookupError, TypeError):
                    raise CallNotSentError(
                        "its oauth.token_url sent no access token. Check the address"
                    ) from None
                self._hide(token)
                if self._refresh_token and isinstance(renewed := grant.get("refresh_token"), str) and renewed:
                    self._hide(renewed)
                    self._refresh_token = renewed  # the provider may have revoked the last
                self._token, self._renew_at = (
                    token,
                    time.monotonic() + max(life - RENEW_EARLY_SECONDS, life / 2),
                )
            return self._token

    async def _ask(self) -> httpx2.Response:
        """The specification asks for `resource`, but some providers, such as Entra ID, refuse it."""
        settings = self._settings
        form = {"grant_type": "client_credentials", **settings.form}
        if self._refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        forms = [{"resource": settings.resource, **form}, form] if settings.resource else [form]
        http = await asyncio.to_thread(httpx2.AsyncClient, headers={"Accept": "application/json"}, timeout=20)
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
        """Providers take the client's secret either in the form or in a header, and some only one way."""
        settings = self._settings
        client = {"client_id": settings.client_id, "client_secret": settings.client_secret}
        given = {name: text for name, text in client.items() if text}
        first = await http.post(settings.token_url, data=form | given)
        if first.status_code not in (400, 401) or not settings.client_secret:
            return first
        self._hide(basic := base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode())
        second = await http.post(settings.token_url, data=form, headers={"Authorization": f"Basic {basic}"})
        return first if second.status_code == 401 else second  # the way that knew the client says more
