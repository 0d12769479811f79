"""POST /hooks/NAME. It answers with success only once every alert is on disk."""

import asyncio
import hmac

from aiohttp import BasicAuth, web
from typing_extensions import TypedDict

from agent_core.features.alerts import payloads, tracking
from agent_core.features.alerts.settings import AlertHooks, Hook
from bot.api import credentials
from bot.api.routing import ApiRequest, Route
from bot.common import api_tokens
from bot.common.api_errors import ApiError

MAX_BODY_MB = 16  # generous, since Alertmanager never sends again what was refused as too large
BODY_TIMEOUT_SECONDS = 30.0
BATCH_SIZE = 200  # alerts to a transaction, so that chats are served in between


class Stored(TypedDict):
    stored: int


async def receive(call: ApiRequest) -> Stored:
    hook, service = _admit(call), call.service
    try:
        reports = await asyncio.to_thread(payloads.parse, await _body(call.request), service.secrets.redact)
    except payloads.InvalidPayloadError as error:
        raise ApiError("invalid", str(error)) from None
    for start in range(0, len(reports), BATCH_SIZE):
        await service.db.run(tracking.record, hook.name, reports[start : start + BATCH_SIZE])
    return Stored(stored=len(reports))


def _admit(call: ApiRequest) -> Hook:
    """A name that is not a hook's gets the same work and the same answer as a wrong token."""
    hook = call.service.settings.sections[AlertHooks].get(call["name"].lower())
    matches = hmac.compare_digest(
        api_tokens.digest(_token(call.request)), api_tokens.digest(hook.token if hook else "")
    )
    if not (hook and matches):
        raise ApiError(
            "unauthorized",
            "The hook's name or token is wrong. Send `Authorization: Bearer TOKEN`, as under hooks in "
            "config.yaml.",
        )
    return hook


def _token(request: web.Request) -> str:
    """Grafana's legacy alerting can send only a user name and a password."""
    try:
        return str(BasicAuth.decode(request.headers.get("Authorization", "")).password)
    except ValueError:
        return credentials.request_token(request)


async def _body(request: web.Request) -> bytes:
    largest, body = MAX_BODY_MB * 2**20, bytearray()
    if (request.content_length or 0) <= largest:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            while len(body) <= largest:
                if not (chunk := await request.content.readany()):
                    return bytes(body)
                body += chunk
    raise ApiError("too_large", f"The body is over {MAX_BODY_MB} MB. Send the alerts in smaller groups.")


# fmt: off
ROUTES = (
    Route("POST", "/hooks/{name}", None, "Take alerts from a monitoring system",
          receive, Stored, takes="application/json", own_token=True),
)
# fmt: on
