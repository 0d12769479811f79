"""The queue, on Procrastinate. A job says only "work this conversation", so one too many does no harm.

Jobs take no lock of Procrastinate's: the lease keeps a conversation to one worker, and a job that is stuck
holds up nothing.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from datetime import timedelta
from typing import Any, LiteralString

from procrastinate import App, PsycopgConnector
from procrastinate.connector import Notify
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.schema import SchemaManager

from agent_core.common.signals import Runnable
from agent_core.db import aux_connection, worker_status
from agent_core.db.database import StoreError, Transaction
from agent_core.db.driver import error_summary

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0  # for a job whose notification came at a bad moment
RETRY_SECONDS = 1.0
STALLED_WORKER_SECONDS = 3_600.0  # a worker that has been silent for this long is struck off
MAX_URGENT_JOBS = 32  # at once in a worker, beside its other runs

_TASK, _USUAL, _URGENT = "work", "conversations", "runbooks"
_WAITING = (
    "SELECT queueing_lock FROM procrastinate_jobs WHERE status = 'todo' AND queueing_lock = ANY(%(ids)s)"
)
# Those of silent workers, and those whose end could not be recorded.
_TIDY = """
DELETE FROM procrastinate_jobs AS job WHERE status = 'doing' AND (
  NOT EXISTS (SELECT FROM procrastinate_workers WHERE id = job.worker_id AND last_heartbeat > now() - %(age)s)
  OR NOT EXISTS (SELECT FROM procrastinate_events WHERE job_id = job.id AND at > now() - %(age)s)
  AND queueing_lock NOT IN (SELECT conversation_id FROM runs WHERE state IN ('queued', 'running'))
)
"""


def install(tx: Transaction) -> None:
    """Transactions take turns, so of several processes that start together only the first does it."""
    if not worker_status.has_queue(tx):
        tx.connection.connection.cursor().execute(SchemaManager.get_schema())


class JobQueue:
    def __init__(self, url: str) -> None:
        self._line = aux_connection.AuxConnection(url)
        self._app = App(connector=_Connector(url, self._line))

    async def offer(self, conversations: Collection[Runnable]) -> None:
        """A job for each that has none waiting. Raises StoreError."""
        waiting = set(await self._line.rows(_WAITING, ids=[it.conversation_id for it in conversations]))
        if jobs := [_job(it) for it in conversations if (it.conversation_id,) not in waiting]:
            await self._app.job_manager.batch_defer_jobs_async(jobs)

    async def tidy(self) -> None:
        await self._line.rows(_TIDY, age=timedelta(seconds=2 * worker_status.HEARTBEAT_TIMEOUT_SECONDS))

    async def serve(self, work: Callable[[Runnable], Awaitable[None]], most: int) -> None:
        """Take jobs, `most` at once, until cancelled."""

        @self._app.task(name=_TASK)
        async def perform(**fields: Any) -> None:
            await work(Runnable(**fields))

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._take(_USUAL, most))
            tasks.create_task(self._take(_URGENT, MAX_URGENT_JOBS))

    async def aclose(self) -> None:
        await self._line.aclose()

    async def _take(self, queue: str, most: int) -> None:
        while True:
            try:
                await self._app.run_worker_async(
                    queues=[queue],
                    concurrency=most,
                    delete_jobs="always",
                    fetch_job_polling_interval=POLL_SECONDS,
                    abort_job_polling_interval=STALLED_WORKER_SECONDS,  # /stop does not go this way
                    update_heartbeat_interval=worker_status.HEARTBEAT_SECONDS,
                    stalled_worker_timeout=STALLED_WORKER_SECONDS,
                    shutdown_graceful_timeout=0,
                    install_signal_handlers=False,
                )
            except StoreError as error:
                log.debug("Cannot take jobs for now: %s", error)
            if (task := asyncio.current_task()) and task.cancelling():  # the error came while it was stopping
                raise asyncio.CancelledError
            await asyncio.sleep(RETRY_SECONDS)


def _job(conversation: Runnable) -> Job:
    return Job(
        queue=_URGENT if conversation.urgent else _USUAL,
        lock=None,
        queueing_lock=conversation.conversation_id,
        task_name=_TASK,
        task_kwargs=vars(conversation),
    )


class _Connector(PsycopgConnector):
    """Procrastinate's own stops listening and beating for good when the server restarts."""

    def __init__(self, url: str, shared: aux_connection.AuxConnection) -> None:
        super().__init__()
        self._url, self._line = url, shared

    async def execute_query_all_async(self, query: LiteralString, **arguments: Any) -> list[dict[str, Any]]:
        async def ask(raw: aux_connection.RawConnection) -> list[dict[str, Any]]:
            return list(await self.execute_query_all_async_with_connection(raw, query, **arguments))

        try:
            return await self._line.use(ask)
        except ConnectorException as error:
            raise StoreError(error_summary(error.__cause__ or error)) from None

    async def execute_query_one_async(self, query: LiteralString, **arguments: Any) -> dict[str, Any]:
        return (await self.execute_query_all_async(query, **arguments))[0]

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        """A heartbeat, or the end of a job. The next beat, or the sweep, makes up for a lost one."""
        with contextlib.suppress(StoreError):
            await self.execute_query_all_async(query, **arguments)

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        names = list(channels)

        async def hear(payload: str | None) -> None:
            if payload:
                await on_notification(channel=names[0], payload=payload)

        await aux_connection.listen(self._url, names, hear)
