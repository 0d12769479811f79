"""One connection on one thread. Transactions that wait at the same moment share a commit."""

import asyncio
import functools
import logging
import math
import queue
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Self, TypeVar
from urllib.parse import unquote

from sqlalchemy import Connection, CursorResult, Executable, Table

from agent_core.common.signals import Signal, SignalBus
from agent_core.db.driver import Clock, DatabaseUnreachableError, Driver
from agent_core.db.driver import StoreError as StoreError
from agent_core.db.sqlite import SQLite

P = ParamSpec("P")
T = TypeVar("T")
Rows = CursorResult[*tuple[Any, ...]]

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
MAX_BATCH_TRANSACTIONS = 64  # keeps a command from waiting behind a whole burst

_insert_into = functools.cache(Table.insert)  # a new statement costs more to look up than to run


@dataclass
class Transaction:
    connection: Connection
    now: float = field(default_factory=time.time)  # on PostgreSQL, by the server's clock
    connected_for: float = math.inf  # seconds; before that, the server may have been away
    signals: list[Signal] = field(default_factory=list)

    @property
    def on_postgresql(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Rows:
        return self.connection.execute(statement, values)

    def add(self, table: Table, row: Mapping[str, Any]) -> Rows:
        return self.execute(_insert_into(table), row)

    def insert(self, table: Table, /, **row: Any) -> int:
        """Returns the new row's id."""
        key = self.add(table, row).inserted_primary_key
        assert key is not None
        return int(key[0])

    def announce(self, signal: Signal) -> None:
        """Sent once this transaction is on disk."""
        self.signals.append(signal)


@dataclass
class _Job:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    aside: bool = False  # it only reads, and need not take a turn
    result: Any = None
    error: Exception | None = None
    signals: list[Signal] = field(default_factory=list)


class Database:
    def __init__(self, url: str) -> None:
        self.signals = SignalBus()
        self._driver, self._reads_aside = driver_for(url), is_postgresql(url)
        self._clock: Clock = time.time
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="database", daemon=True)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._driver.open)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._driver.closing.set()
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def now(self) -> float:
        """By the clock of stored times, which on PostgreSQL is the server's and may differ from ours."""
        return self._clock()

    async def run(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` atomically, in the order of asking, even if the caller is cancelled meanwhile.

        It may be rolled back and called again, so it must change nothing but the database.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put(_Job(lambda tx: work(tx, *args, **kwargs), future))
        return await future

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, for work that writes nothing. It keeps no other process waiting."""
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put(_Job(lambda tx: work(tx, *args, **kwargs), future, self._reads_aside))
        return await future

    async def run_with_retry(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but waits out a full disk or an outage: for recording what must not happen twice."""
        while True:
            try:
                return await self.run(work, *args, **kwargs)
            except StoreError as error:
                log.error("Cannot use the database: %s. Trying again in %g s", error, RETRY_SECONDS)
                await asyncio.sleep(RETRY_SECONDS)

    def _serve(self) -> None:
        closing = False
        while not closing:
            waiting = [self._jobs.get()]
            while len(waiting) < MAX_BATCH_TRANSACTIONS and not self._jobs.empty():
                waiting.append(self._jobs.get())
            closing = None in waiting
            for aside in (False, True):
                if batch := [job for job in waiting if job and job.aside == aside]:
                    self._commit(batch)
                    self._loop.call_soon_threadsafe(self._finish, batch)
        self._driver.close()

    def _commit(self, batch: list[_Job]) -> None:
        def work(connection: Connection, clock: Clock) -> None:
            self._clock = clock
            for job in batch:
                tx = Transaction(connection, clock(), time.monotonic() - self._driver.connected_at)
                job.result, job.signals = job.work(tx), tx.signals

        try:
            (self._driver.read if batch[0].aside else self._driver.transact)(work)
        except Exception as error:  # noqa: BLE001 - raised again in whoever asked
            for job in batch:
                if len(batch) == 1 or isinstance(error, DatabaseUnreachableError):
                    job.error, job.signals = error, []
                else:
                    self._commit([job])  # alone, so that one failure costs the others nothing

    def _finish(self, batch: list[_Job]) -> None:
        for job in batch:
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)
        for job in batch:
            for signal in job.signals:
                self.signals.send(signal)


def driver_for(url: str) -> Driver:
    if is_postgresql(url):
        from agent_core.db.postgresql import PostgreSQL

        return PostgreSQL(url)
    return SQLite(url)


def is_postgresql(url: str) -> bool:
    return url.startswith("postgresql://")


def describe(url: str) -> str:
    """Safe to print: a file's path, or a server's address without the password and the options."""
    if is_postgresql(url):
        return re.sub(r"(//[^:@/]*):[^@]*@", r"\1@", url).partition("?")[0]
    return unquote(url.removeprefix("sqlite:///"))
