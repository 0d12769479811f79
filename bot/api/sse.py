"""Sends updates as server-sent events, and reads the key that makes a request safe to repeat."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from aiohttp import web

from bot.api import responses
from bot.api.routing import ApiRequest
from bot.common.api_errors import ApiError
from bot.threads.event_stream import ThreadUpdate

PING_SECONDS = 15.0  # proxies close a silent stream
MAX_IDEMPOTENCY_KEY_CHARS = 200


def idempotency_key(call: ApiRequest) -> str | None:
    key = call.request.headers.get("Idempotency-Key")
    if key and not (len(key) <= MAX_IDEMPOTENCY_KEY_CHARS and key.isascii()):
        raise ApiError(
            "invalid",
            f"An Idempotency-Key may have {MAX_IDEMPOTENCY_KEY_CHARS} ASCII characters. Use a UUID.",
        )
    return key


async def with_errors_as_events(
    updates: AsyncGenerator[ThreadUpdate, None],
) -> AsyncGenerator[ThreadUpdate, None]:
    """Pass updates on, and turn an exception into a final `error` event."""
    async with contextlib.aclosing(updates):
        try:
            async for update in updates:
                yield update
        except Exception as error:  # noqa: BLE001 - the status has been sent
            yield ThreadUpdate("error", responses.describe_error(error), "")


async def send_events(call: ApiRequest, updates: AsyncGenerator[ThreadUpdate, None]) -> web.StreamResponse:
    """Stream updates to the caller, with regular pings to keep the connection open."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(call.request)

    async def ping() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await asyncio.sleep(PING_SECONDS)
                await response.write(b": ping\n\n")

    pinging = asyncio.create_task(ping())
    try:
        async with contextlib.aclosing(updates):
            async for update in updates:
                id_line = f"id: {update.id}\n" if update.id else ""
                head = f"{id_line}event: {update.event}\ndata: ".encode()
                await response.write(head + responses.encode(update.data) + b"\n\n")
    finally:
        pinging.cancel()
    return response
