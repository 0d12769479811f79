"""Runs one Socket Mode connection to Slack.

The SDK's own socket client is not used: it reconnects in silence, picks its own proxy and loses the order.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator

import aiohttp

from channels.errors import ChannelError, TransientError
from channels.network import CALL_TIMEOUT_SECONDS, ChannelHttpClient
from channels.slack.api import Json

log = logging.getLogger(__name__)

PING_SECONDS = 30.0  # of silence before a ping, which has half as long to be answered
CLOSE_TIMEOUT_SECONDS = 1.0
MAX_QUEUED_FRAMES = 500


class SlackSocket:
    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self._websocket = websocket
        self._waiting: asyncio.Queue[Json | None] = asyncio.Queue(MAX_QUEUED_FRAMES)
        self._failure: ChannelError | None = None

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, network: ChannelHttpClient, url: str) -> AsyncIterator["SlackSocket"]:
        with network.classify_errors():
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                websocket = await network.session(url).ws_connect(
                    url,
                    heartbeat=PING_SECONDS,
                    timeout=aiohttp.ClientWSTimeout(ws_close=CLOSE_TIMEOUT_SECONDS),
                )
        socket = cls(websocket)
        reading = asyncio.create_task(socket._read())
        try:
            yield socket
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
            await websocket.close()

    async def batches(self) -> AsyncIterator[list[Json]]:
        """Yield all the frames that have arrived since the last batch, so that a burst shares one commit."""
        while True:
            frames = [await self._waiting.get()]
            frames += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            yield [frame for frame in frames if frame]
            if frames[-1] is None:
                if self._failure:
                    raise self._failure
                return

    async def acknowledge(self, envelope: Json) -> None:
        """Acknowledge an envelope. If the connection is lost, Slack resends it and the repeat is ignored."""
        with contextlib.suppress(ConnectionError, aiohttp.ClientError):
            await self._websocket.send_json({"envelope_id": envelope["envelope_id"]})

    async def _read(self) -> None:
        """Queue incoming frames.

        This is a separate task, so that a slow disk does not look like a dead link.
        """
        with contextlib.suppress(ConnectionError, aiohttp.ClientError):
            async for received in self._websocket:
                frame = _parse(received)
                if frame.get("type") != "disconnect":
                    await self._waiting.put(frame)
                elif frame.get("reason") != "warning":
                    if frame.get("reason") == "link_disabled":
                        self._failure = TransientError("Socket Mode is off: turn it on at api.slack.com/apps")
                    break
        if error := self._websocket.exception():
            timed_out = isinstance(error, TimeoutError)
            self._failure = TransientError(f"the link to Slack {'fell silent' if timed_out else 'broke'}")
        await self._waiting.put(None)


def _parse(received: aiohttp.WSMessage) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if received.type is aiohttp.WSMsgType.TEXT and isinstance(frame := json.loads(received.data), dict):
            return frame
    return {}
