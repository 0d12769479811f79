"""lark-oapi's WebSocket client, driven over a socket of ours. Importing this takes seconds.

Its own `start` takes over a thread, ignores every proxy, cannot be stopped and hides a dead link. So it
is given frames and asked for frames, through private names that no other module knows.
"""

from typing import Any
from urllib.parse import parse_qs, urlsplit

from lark_oapi import LogLevel  # type: ignore[import-untyped]
from lark_oapi.ws import Client  # type: ignore[import-untyped]
from lark_oapi.ws.client import _new_ping_frame  # type: ignore[import-untyped]


class FeishuFrameCodec(Client):  # type: ignore[misc]
    """Decodes the frames of one connection, joins an event's pieces, and makes its acknowledgement."""

    def __init__(self, endpoint: dict[str, Any]) -> None:
        super().__init__("", "", LogLevel.CRITICAL, event_handler=self)  # it logs to stdout
        self._service = int(parse_qs(urlsplit(endpoint["URL"]).query)["service_id"][0])
        self._ping_interval = (endpoint.get("ClientConfig") or {}).get("PingInterval")
        self._event = self._acknowledgement = b""

    @property
    def ping_interval(self) -> float:
        """Any pong may change it."""
        return float(self._ping_interval or 120)

    def ping(self) -> bytes:
        return bytes(_new_ping_frame(self._service).SerializeToString())

    async def read(self, frame: bytes) -> tuple[bytes, bytes] | None:
        """The event that this frame completes, and what to send once it is stored."""
        self._event = self._acknowledgement = b""
        await self._handle_message(frame)
        return (self._event, self._acknowledgement) if self._acknowledgement else None

    def close(self) -> None:
        self._cache._cron.cancel()

    def _do_without_validation(self, payload: bytes) -> None:
        """In place of the SDK's dispatcher, which fails an event for one odd field or an unknown type."""
        self._event = payload

    async def _write_message(self, data: bytes) -> None:
        self._acknowledgement = data
