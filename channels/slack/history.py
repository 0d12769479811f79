"""Reads what was said earlier: Slack keeps no backlog of events for a bot that is away."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence

from channels.base import Listener
from channels.errors import ChannelError, PermanentError, RateLimitError
from channels.messages import Inbound, InboundMessage, RecentPlace
from channels.slack.api import Json, SlackApi
from channels.slack.inbound import PARSE_ERRORS, SlackEventParser
from channels.slack.text import USER_ID

log = logging.getLogger(__name__)

PAGE_SIZE = 200
MAX_PAGES = 5
CALL_INTERVAL_SECONDS = (
    1.5  # seconds between places: of the 50 calls a minute, some are left for mentions in threads
)
MARGIN_SECONDS = 5.0  # for a message that was on its way while the last one was stored
MAX_GAP_SECONDS = 5 * 86_400  # an older message might no longer be recognised as a repeat
MAX_PRIORITY_CATCH_UPS = 8
PRIORITY_CATCH_UP_SECONDS = 1.0


async def read(api: SlackApi, chat: str, thread: str, **bounds: str) -> list[Json]:
    """A thread, or with none the chat's top level. Oldest first."""
    method = "conversations.replies" if thread else "conversations.history"
    found: dict[str, Json] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        arguments = {"channel": chat, "ts": thread or None, "limit": PAGE_SIZE, "cursor": cursor, **bounds}
        page = await api.api_call(method, http_verb="GET", params=arguments)
        found |= {message["ts"]: message for message in page["messages"] or () if message.get("ts")}
        if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
            break
    return [found[ts] for ts in sorted(found)]


class SlackCatchUp:
    """The places where something may have been missed. It outlives a link, so that none is forgotten."""

    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._gaps: dict[tuple[str, str], float] = {}  # by chat and thread, each with its start
        self._hurried = 0

    def plan(self, known: Sequence[RecentPlace], heard_until: float) -> None:
        """Before any live message is stored, since that moves `Known.since` past the gap."""
        floor, self._hurried = max(heard_until, time.time() - MAX_GAP_SECONDS), 0
        for one in known:
            if USER_ID.fullmatch(one.place.chat):  # what they write comes under the chat's own id
                continue
            for thread in ("", one.place.thread):  # a new mention starts at the channel's top level
                self._gaps.setdefault((one.place.chat, thread), max(one.since, floor))

    async def run(self, reader: SlackEventParser, listener: Listener) -> None:
        while self._gaps:
            where, pause = next(iter(self._gaps)), CALL_INTERVAL_SECONDS
            try:
                await self._fill(where, await self._missed(where, reader), listener)
            except RateLimitError as error:
                pause = max(CALL_INTERVAL_SECONDS, error.seconds)
            except PermanentError as error:
                log.warning("Cannot look for missed messages in Slack's %s: %s", where[0], error)
                self._gaps.pop(where, None)
            except ChannelError:
                if where in self._gaps:
                    self._gaps[where] = self._gaps.pop(where)  # the others go first
            await asyncio.sleep(pause)

    async def catch_up_first(
        self, live: Sequence[Inbound], reader: SlackEventParser, listener: Listener
    ) -> None:
        """Let what was missed in a place go ahead of a live message there, if that is quickly done."""
        deadline = asyncio.get_running_loop().time() + PRIORITY_CATCH_UP_SECONDS
        for item in live:
            if not isinstance(item, InboundMessage):
                continue
            where = item.place.chat, "" if item.place.thread == item.id else item.place.thread
            if where in self._gaps and self._hurried < MAX_PRIORITY_CATCH_UPS:
                self._hurried += 1
                with contextlib.suppress(ChannelError, TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        missed = await self._missed(where, reader)
                    await self._fill(where, missed, listener)

    async def _missed(self, where: tuple[str, str], reader: SlackEventParser) -> list[InboundMessage]:
        (chat, thread), since, missed = where, self._gaps[where], []
        for raw in await read(self._api, chat, thread, oldest=f"{since - MARGIN_SECONDS:.6f}"):
            # A thread's root comes whatever its age. One that the bot has replied to needs nothing more.
            if raw["ts"] == thread or reader.me in (raw.get("reply_users") or ()):
                continue
            with contextlib.suppress(*PARSE_ERRORS):
                message = await reader.message({**raw, "channel": chat})
                # What was said in a thread before the bot joined it is no follow-up.
                if message and (message.addressed or (thread and float(message.id) > since)):
                    missed.append(message)
        return missed

    async def _fill(self, where: tuple[str, str], missed: list[InboundMessage], listener: Listener) -> None:
        if missed:
            await listener.receive(missed)
        self._gaps.pop(where, None)
