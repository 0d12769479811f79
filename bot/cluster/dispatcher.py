"""Keeps a job in the queue for each conversation that needs a worker. Only the leader does this."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Collection

from agent_core.common.file_locks import LeaseOwner
from agent_core.common.signals import Runnable
from agent_core.db import worker_status
from agent_core.db.database import Database, StoreError
from agent_core.db.job_queue import JobQueue
from agent_core.runs import runner, runs

log = logging.getLogger(__name__)


class Dispatcher:
    """Queues a conversation when it becomes runnable, and regularly looks for any that were missed."""

    def __init__(
        self,
        db: Database,
        queue: JobQueue,
        owner: LeaseOwner,
        platforms: Collection[str],
        *,
        runs_agents: bool,
    ) -> None:
        self._db, self._queue, self._owner, self._platforms = db, queue, owner, platforms
        self._due: dict[Runnable, None] = {}  # an ordered set
        self._has_due = asyncio.Event()
        self._warned = False
        # Workers may be starting too, and a leader that runs agents is a worker itself.
        self._warn_from = (
            math.inf if runs_agents else time.monotonic() + worker_status.HEARTBEAT_TIMEOUT_SECONDS
        )

    async def serve(self) -> None:
        with self._db.signals.listening(Runnable, self._mark_due):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._enqueue_due())
                while True:
                    try:
                        await self._sweep()
                    except StoreError as error:
                        log.error("Cannot use the database: %s", error)
                    await asyncio.sleep(runner.SWEEP_INTERVAL_SECONDS)

    def _mark_due(self, conversation: Runnable) -> None:
        if conversation.platform in self._platforms:
            self._due[conversation] = None
            self._has_due.set()

    async def _enqueue_due(self) -> None:
        while await self._has_due.wait():
            due, self._due = self._due, {}
            self._has_due.clear()
            with contextlib.suppress(StoreError):  # the sweep finds them again
                await self._queue.enqueue(due)

    async def _sweep(self) -> None:
        """Replace jobs that were lost, never created, or taken by a worker that has died or is paused."""
        await runner.expire_dead_leases(self._db, self._owner)
        waiting = await self._db.read(runs.unleased_conversations, self._platforms)
        for conversation in waiting:
            self._mark_due(conversation)
        await self._queue.clean_up()
        if time.monotonic() > self._warn_from:
            missing = bool(waiting or self._warned) and await self._db.read(worker_status.are_missing)
            if missing and not self._warned:
                log.warning("No worker is alive, so requests stay queued. Start one with `chital worker`")
            self._warned = missing
