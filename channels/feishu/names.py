"""People's names, which an event leaves out and the directory gives only to an app that may read it."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

from channels.errors import ChannelError, PermanentError
from channels.feishu.api import FeishuApi
from channels.fields import string

LOOKUP_TIMEOUT_SECONDS = 1.0  # of the three in which an event must be acknowledged
CACHE_SECONDS = 3600.0
MAX_CACHED_NAMES = 5000


class FeishuNameCache:
    def __init__(self, api: FeishuApi) -> None:
        self._api = api
        self._known: dict[str, tuple[str, float]] = {}  # with the time at which to ask again

    def of(self, user: str) -> str:
        """Empty unless it has been learnt."""
        return self._known.get(user, ("", 0))[0]

    async def learn(self, users: Iterable[str]) -> None:
        now = time.monotonic()
        if wanted := {user for user in users if self._known.get(user, ("", now))[1] <= now}:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
                    await asyncio.gather(*map(self._ask, wanted))

    async def _ask(self, user: str) -> None:
        try:
            found = await self._api.call("GET", f"/contact/v3/users/{user}", user_id_type="open_id")
        except PermanentError:  # no scope, or somebody outside the app's part of the directory
            found = {}
        except ChannelError:
            return
        self._known.pop(user, None)
        self._known[user] = string((found.get("user") or {}).get("name")), time.monotonic() + CACHE_SECONDS
        if len(self._known) > MAX_CACHED_NAMES:
            del self._known[next(iter(self._known))]
