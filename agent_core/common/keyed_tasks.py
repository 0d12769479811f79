"""Runs one task for each key that has work, and never two for the same key."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class KeyedTasks(Generic[K]):
    """Calls `work` for each key that is woken. A wake-up during that call causes one more call."""

    def __init__(self, tasks: asyncio.TaskGroup, work: Callable[[K], Awaitable[None]]) -> None:
        self._tasks, self._work = tasks, work
        self._woken: dict[K, bool] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._woken

    def wake(self, key: K) -> asyncio.Task[None] | None:
        """Request a call for this key. Return its new task, or None if it already has one."""
        task = None if key in self._woken else self._tasks.create_task(self._work_while_woken(key))
        self._woken[key] = True
        return task

    async def _work_while_woken(self, key: K) -> None:
        try:
            while self._woken[key]:
                self._woken[key] = False
                await self._work(key)
        finally:
            del self._woken[key]
