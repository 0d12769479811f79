"""Tracks a platform's message rate limits, for each chat and for the whole bot."""

import time
from collections import deque
from collections.abc import Iterable

from channels.base import Capabilities, Rate
from channels.messages import Place

WINDOW_MARGIN_FACTOR = 1.05  # the platform counts a message when it arrives, not when it leaves
STRICT_LIMIT_SECONDS = 600.0

_APP = ""  # in place of a chat


class SendRateLimiter:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self._sent: dict[str, deque[float]] = {}
        self._held_until: dict[str, float] = {}
        self._strict_until = self._pruned_at = 0.0
        rates = (*capabilities.private_rates, *capabilities.group_rates, *capabilities.app_rates)
        self._max_window_seconds = max((rate.seconds * WINDOW_MARGIN_FACTOR for rate in rates), default=0)

    def hold(self, chat: str | None, seconds: float) -> None:
        """Record a wait that the platform asked for, in one chat or, with None, in all."""
        now, key = time.monotonic(), chat or _APP
        self._held_until[key] = max(now + seconds, self._held_until.get(key, 0))
        self._strict_until = now + STRICT_LIMIT_SECONDS

    def retry_after_seconds(self, chat: str) -> float:
        return max(self._held_until.get(key, 0) for key in (chat, _APP)) - time.monotonic()

    def wait(self, place: Place) -> float:
        """Return the seconds until another message may be sent to this place."""
        now, waits = time.monotonic(), [self.retry_after_seconds(place.chat)]
        if not self._capabilities.allows_bursts or now < self._strict_until:
            for key, rates in self._limits(place):
                sent = self._sent.get(key, ())
                waits += (
                    sent[-r.count] + r.seconds * WINDOW_MARGIN_FACTOR - now
                    for r in rates
                    if len(sent) >= r.count
                )
        return max(waits)

    def count(self, place: Place) -> None:
        """Record that a message is being sent."""
        now = time.monotonic()
        for key, rates in self._limits(place):
            if rates:
                self._sent.setdefault(key, deque(maxlen=max(rate.count for rate in rates))).append(now)
        # Drop old entries, or there would be one for every chat ever served.
        if now - self._pruned_at > STRICT_LIMIT_SECONDS:
            self._sent = {
                key: sent for key, sent in self._sent.items() if now - sent[-1] < self._max_window_seconds
            }
            self._held_until = {key: end for key, end in self._held_until.items() if end > now}
            self._pruned_at = now

    def _limits(self, place: Place) -> Iterable[tuple[str, tuple[Rate, ...]]]:
        capabilities = self._capabilities
        yield place.chat, capabilities.private_rates if place.private else capabilities.group_rates
        yield _APP, capabilities.app_rates
