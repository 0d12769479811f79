"""A channel, and how fast it may be spoken to. The sender and live progress share one."""

import time

from agent_core.store.rooms import Address
from channels.base import Channel
from channels.messages import Place

BUSY = 8  # with this many answers on their way out, live progress stands back


class Route:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.sending = 0
        self._held_until: dict[str, float] = {}  # by chat: the platform asked for a wait
        self._next_live: dict[str, float] = {}
        self._live_budget, self._budget_at = channel.abilities.live_rate, time.monotonic()

    def hold(self, chat: str, seconds: float) -> None:
        self._held_until[chat] = time.monotonic() + seconds

    def held_for(self, chat: str) -> float:
        return self._held_until.get(chat, 0) - time.monotonic()

    def take_live_turn(self, place: Place) -> bool:
        """Whether a live update may go to this chat now. If so, it is counted."""
        abilities, now = self.channel.abilities, time.monotonic()
        earned = (now - self._budget_at) * abilities.live_rate
        self._live_budget, self._budget_at = min(self._live_budget + earned, abilities.live_rate), now
        too_soon = self.held_for(place.chat) > 0 or now < self._next_live.get(place.chat, 0)
        if too_soon or self._live_budget < 1 or self.sending >= BUSY:
            return False
        self._live_budget -= 1
        self._next_live[place.chat] = now + (
            abilities.edit_interval if place.private else abilities.group_edit_interval
        )
        return True


def place_of(address: Address, chat: str) -> Place:
    return Place(chat, address.thread, address.private)
