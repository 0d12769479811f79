"""Keeps to a platform's limits on messages: for each chat, and for the bot as a whole."""

import time
from collections import deque
from collections.abc import Iterable

from channels.base import Capabilities, Rate
from channels.messages import Place

WINDOW_MARGIN_FACTOR = 1.05  # the platform counts a message when it arrives, not when it leaves
STRICT_LIMIT_SECONDS = 600.0

_APP = ""  # in place of a chat


class SendRateLimiter:
    def __init__(self, abilities: Capabilities) -> None:
        self._abilities = abilities
        self._sent: dict[str, deque[float]] = {}
        self._held_until: dict[str, float] = {}
        self._wary_until = self._tidied_at = 0.0
        rates = (*abilities.private_rates, *abilities.group_rates, *abilities.app_rates)
        self._longest = max((rate.seconds * WINDOW_MARGIN_FACTOR for rate in rates), default=0)

    def hold(self, chat: str | None, seconds: float) -> None:
        """The platform asked for a wait: in one chat, or in all."""
        now, key = time.monotonic(), chat or _APP
        self._held_until[key] = max(now + seconds, self._held_until.get(key, 0))
        self._wary_until = now + STRICT_LIMIT_SECONDS

    def retry_after_seconds(self, chat: str) -> float:
        return max(self._held_until.get(key, 0) for key in (chat, _APP)) - time.monotonic()

    def wait(self, place: Place) -> float:
        """Seconds until another message may go there."""
        now, waits = time.monotonic(), [self.retry_after_seconds(place.chat)]
        if not self._abilities.allows_bursts or now < self._wary_until:
            for key, rates in self._limits(place):
                sent = self._sent.get(key, ())
                waits += (
                    sent[-r.count] + r.seconds * WINDOW_MARGIN_FACTOR - now
                    for r in rates
                    if len(sent) >= r.count
                )
        return max(waits)

    def count(self, place: Place) -> None:
        now = time.monotonic()
        for key, rates in self._limits(place):
            if rates:
                self._sent.setdefault(key, deque(maxlen=max(rate.count for rate in rates))).append(now)
        if (
            now - self._tidied_at > STRICT_LIMIT_SECONDS
        ):  # or there would be an entry for every chat ever served
            self._sent = {key: sent for key, sent in self._sent.items() if now - sent[-1] < self._longest}
            self._held_until = {key: end for key, end in self._held_until.items() if end > now}
            self._tidied_at = now

    def _limits(self, place: Place) -> Iterable[tuple[str, tuple[Rate, ...]]]:
        abilities = self._abilities
        yield place.chat, abilities.private_rates if place.private else abilities.group_rates
        yield _APP, abilities.app_rates
