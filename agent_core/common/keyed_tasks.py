"""A task for each key that has work, and never two for one key."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class KeyedTasks(Generic[K]):
    """A key that is woken while it is being worked is worked once more, so no wake-up is missed."""

    def __init__(self, tasks: asyncio.TaskGroup, work: Callable[[K], Awaitable[None]]) -> None:
        self._tasks, self._work = tasks, work
        self._woken: dict[K, bool] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._woken

    def wake(self, key: K) -> asyncio.Task[None] | None:
        """Returns the key's task, unless it had one already."""
        task = None if key in self._woken else self._tasks.create_task(self._attend(key))
        self._woken[key] = True
        return task

    async def _attend(self, key: K) -> None:
        try:
            while self._woken[key]:
                self._woken[key] = False
                await self._work(key)
        finally:
            del self._woken[key]
