"""Posts messages to a thread, and streams its events over SSE or WebSocket.

A run continues when its stream is closed.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from aiohttp import web

from bot.api import responses
from bot.api.routing import ApiRequest
from bot.api.sse import PING_SECONDS, idempotency_key, send_events, with_errors_as_events
from bot.common.api_errors import ApiError
from bot.threads import chats, event_stream, shapes
from bot.threads.event_stream import ThreadUpdate


async def post(call: ApiRequest) -> shapes.Receipt:
    body = call.body
    return await chats.post(
        *call.in_thread, body.text, files=body.files, key=idempotency_key(call), model=body.model
    )


async def events(call: ApiRequest) -> web.StreamResponse:
    return await send_events(call, await _updates(call))


async def socket(call: ApiRequest) -> web.StreamResponse:
    updates, websocket = (
        await _updates(call),
        web.WebSocketResponse(heartbeat=PING_SECONDS, max_msg_size=2**12),
    )
    if not websocket.can_prepare(call.request):
        raise ApiError("invalid", "This is a WebSocket. For plain HTTP, use .../events.")
    await websocket.prepare(call.request)

    async def forward() -> None:
        with contextlib.suppress(ConnectionError):
            async with contextlib.aclosing(updates):
                async for update in updates:
                    await websocket.send_str(responses.encode(vars(update)).decode())

    async def listen() -> None:
        async for _ in websocket:  # reading is what answers pings, and notices a close
            pass

    tasks = [asyncio.create_task(forward()), asyncio.create_task(listen())]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    await websocket.close()
    return websocket


async def _updates(call: ApiRequest) -> AsyncGenerator[ThreadUpdate, None]:
    """Check the thread and the cursor first, while an error can still be an HTTP status, then follow it."""
    after = call.request.headers.get("Last-Event-ID") or call.query.after
    await event_stream.check(*call.in_thread, after or "0")
    return with_errors_as_events(
        event_stream.follow(*call.in_thread, after, until_settled=bool(call.query.until))
    )
