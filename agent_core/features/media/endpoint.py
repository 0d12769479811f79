"""Sends requests to a media endpoint and limits the answer's size.

It never retries: a request costs money.
"""

import json
from typing import Any

import httpx2

from agent_core.llm.attempt import GATEWAY_TIMEOUT_STATUSES
from agent_core.llm.spec import ModelSpec
from agent_core.tools.tool import ToolError

CONNECT_SECONDS = 15.0


class MediaUnavailableError(ToolError):
    """The same request may work later."""


class MediaEndpoint:
    """One provider's API. `setting` is the prefix of its settings' names, for error messages."""

    def __init__(self, client: httpx2.AsyncClient, spec: ModelSpec, setting: str, max_mb: int) -> None:
        self._client, self.spec, self.setting, self._max_mb = client, spec, setting, max_mb
        self.may_be_billed = False  # the latest request was sent, and was not refused

    async def ask(self, method: str, route: str, **body: Any) -> dict[str, Any]:
        """Call a route of the API, and return the JSON object that it answers with."""
        try:
            answer = json.loads(await self.read(method, route, **body))
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise self.bad_response_error()
        return answer

    async def read(self, method: str, route: str, **body: Any) -> bytes:
        """Call a route of the API with the key, and return the body."""
        headers = {"Authorization": f"Bearer {self.spec.api_key}"} if self.spec.api_key else {}
        base, mark, query = self.spec.base_url.partition("?")
        if query:  # Azure's deployment URLs name the API's version, and take the key in a header of their own
            headers["api-key"] = self.spec.api_key
        return await self.fetch(method, base + route + mark + query, headers=headers, **body)

    async def fetch(self, method: str, url: str, **request: Any) -> bytes:
        """Request any URL without adding the key.

        The client drops a given key on a redirect to another server.
        """
        timeout, data = httpx2.Timeout(None, connect=CONNECT_SECONDS), bytearray()
        self.may_be_billed = True
        try:
            async with self._client.stream(
                method, url, timeout=timeout, follow_redirects=method == "GET", **request
            ) as response:
                self.may_be_billed = response.is_success or response.status_code in GATEWAY_TIMEOUT_STATUSES
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > self._max_mb * 2**20:
                        raise ToolError(f"The result is over {self._max_mb} MB. Ask for a smaller one.")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.InvalidURL)
            self.may_be_billed &= not unsent
            warning = (
                "" if unsent and method != "GET" else "It may have been charged: ask before repeating it. "
            )
            raise MediaUnavailableError(
                f"The provider could not be reached ({type(error).__name__}). {warning}"
                f"If this lasts, an admin should check {self.setting}_URL."
            ) from error
        if not response.is_success:
            raise self._status_error(response.status_code, data[:500].decode(errors="replace"))
        return bytes(data)

    def bad_response_error(self) -> ToolError:
        return ToolError(
            f"The provider's answer is not in OpenAI's form. An admin should check {self.setting}_URL."
        )

    def _status_error(self, status: int, reason: str) -> ToolError:
        if status == 401:  # providers quote part of the key
            return ToolError(f"The provider refused the key. An admin should check {self.setting}_KEY.")
        text = f"The provider answered HTTP {status}: {reason}"
        if status == 404:
            text += f"\nAn admin should check {self.setting}_URL and {self.setting}_MODEL."
        return MediaUnavailableError(text) if status == 429 or status >= 500 else ToolError(text)
