"""A channel, and how fast it may be spoken to. The sender and live progress share one."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from agent_core.identity.rooms import Address
from bot.delivery.rate_limits import SendRateLimiter
from channels.base import Channel
from channels.errors import PermanentError, RateLimitError, TransientError
from channels.messages import Place

MAX_LIVE_BURST = 3.0  # updates that even a slow rate may save up
BUSY_SEND_COUNT = 8  # with this many messages on their way out, live progress stands back


class RateLimitedChannel:
    def __init__(self, channel: Channel, is_leader: Callable[[], bool] | None = None) -> None:
        self.channel, self._in_charge = channel, is_leader or (lambda: True)
        self._sending, self._closing = 0, False
        self._rates = SendRateLimiter(channel.capabilities)
        self._next_live: dict[str, float] = {}
        self._live_budget, self._budget_at = MAX_LIVE_BURST, time.monotonic()

    @contextlib.asynccontextmanager
    async def speaking(self, place: Place) -> AsyncIterator[None]:
        """Around a send and its record, which a shutdown should not part. First it waits for the rates."""
        while (wait := self._rates.wait(place)) > 0:  # noqa: ASYNC110 - another chat may take the turn first
            await asyncio.sleep(wait)
        self._rates.count(place)
        if self._closing or not self._in_charge():
            await asyncio.Future()
        self._sending += 1
        try:
            yield
        finally:
            self._sending -= 1

    async def quiesce(self) -> None:
        self._closing = True
        while self._sending:  # noqa: ASYNC110 - only at shutdown
            await asyncio.sleep(0.02)

    async def require_connection(self) -> None:
        """Raises a reason to try later unless the platform answers."""
        try:
            await self.channel.check()
        except PermanentError as error:
            raise TransientError(str(error)) from error

    def hold(self, chat: str, asked: RateLimitError) -> None:
        self._rates.hold(None if asked.everywhere else chat, asked.seconds)

    def retry_after_seconds(self, chat: str) -> float:
        return self._rates.retry_after_seconds(chat)

    def try_acquire_live_update(self, place: Place) -> bool:
        """Whether a live update may go to this chat now. If so, it is counted."""
        abilities, now = self.channel.capabilities, time.monotonic()
        earned = (now - self._budget_at) * abilities.live_updates_per_second
        self._live_budget, self._budget_at = (
            min(self._live_budget + earned, max(abilities.live_updates_per_second, MAX_LIVE_BURST)),
            now,
        )
        too_soon = self._rates.wait(place) > 0 or now < self._next_live.get(place.chat, 0)
        if too_soon or self._live_budget < 1 or self._sending >= BUSY_SEND_COUNT or not self._in_charge():
            return False
        self._live_budget -= 1
        interval = abilities.edit_interval if place.private else abilities.group_edit_interval
        self._next_live = {chat: due for chat, due in self._next_live.items() if due > now}
        self._next_live[place.chat] = now + interval
        return True


def place_of(address: Address, chat: str) -> Place:
    return Place(chat, address.thread, address.private)
