"""POST /hooks/NAME. It answers with success only once every alert is on disk."""

import asyncio
import hmac

from aiohttp import BasicAuth, web
from typing_extensions import TypedDict

from agent_core.features.alerts import payloads, tracking
from agent_core.features.alerts.settings import AlertHooks, Hook
from bot.api import credentials
from bot.api.routing import Call, Route
from bot.common import api_tokens
from bot.common.api_errors import Refusal

LARGEST_MB = 16  # generous, since Alertmanager never sends again what was refused as too large
BODY_SECONDS = 30.0
BATCH = 200  # alerts to a transaction, so that chats are served in between


class Stored(TypedDict):
    stored: int


async def receive(call: Call) -> Stored:
    hook, desk = _admit(call), call.desk
    try:
        reports = await asyncio.to_thread(payloads.read, await _body(call.request), desk.secrets.redact)
    except payloads.BadPayload as error:
        raise Refusal("invalid", str(error)) from None
    for start in range(0, len(reports), BATCH):
        await desk.db.run(tracking.record, hook.name, reports[start : start + BATCH])
    return Stored(stored=len(reports))


def _admit(call: Call) -> Hook:
    """A name that is not a hook's gets the same work and the same answer as a wrong token."""
    hook = call.desk.settings.sections[AlertHooks].get(call["name"].lower())
    matches = hmac.compare_digest(
        api_tokens.digest(_token(call.request)), api_tokens.digest(hook.token if hook else "")
    )
    if not (hook and matches):
        raise Refusal(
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
        return credentials.presented(request)


async def _body(request: web.Request) -> bytes:
    largest, body = LARGEST_MB * 2**20, bytearray()
    if (request.content_length or 0) <= largest:
        async with asyncio.timeout(BODY_SECONDS):
            while len(body) <= largest:
                if not (chunk := await request.content.readany()):
                    return bytes(body)
                body += chunk
    raise Refusal("too_large", f"The body is over {LARGEST_MB} MB. Send the alerts in smaller groups.")


# fmt: off
ROUTES = (
    Route("POST", "/hooks/{name}", None, "Take alerts from a monitoring system",
          receive, Stored, takes="application/json", own_token=True),
)
# fmt: on
