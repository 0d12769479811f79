"""One connection on one thread. Transactions that wait at the same moment share a commit."""

import asyncio
import contextlib
import functools
import json
import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import Connection, CursorResult, Engine, Executable, create_engine, event
from sqlalchemy.exc import DBAPIError

from agent_core.signals import Signal, Signals

P = ParamSpec("P")
T = TypeVar("T")
Rows = CursorResult[*tuple[Any, ...]]

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
BATCH = 64  # keeps a command from waiting behind a whole burst
BUSY_SECONDS = 30  # how long another process may keep the write lock


class StoreError(Exception):
    """The database could not be read or written. Nothing of the transaction was kept."""


@dataclass
class Transaction:
    connection: Connection
    now: float = field(default_factory=time.time)
    signals: list[Signal] = field(default_factory=list)

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Rows:
        return self.connection.execute(statement, values)

    def insert(self, statement: Executable, **values: Any) -> int:
        """Returns the new row's id."""
        key = self.connection.execute(statement, values).inserted_primary_key
        assert key is not None
        return int(key[0])

    def announce(self, signal: Signal) -> None:
        """Sent once this transaction is on disk."""
        self.signals.append(signal)


@dataclass
class _Job:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    signals: list[Signal] = field(default_factory=list)


class Database:
    def __init__(self, url: str) -> None:
        self.signals = Signals()
        self._engine = _open(url)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="database", daemon=True)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        try:
            self._connection = await asyncio.to_thread(self._engine.connect)
        except DBAPIError as error:
            raise StoreError(str(error.orig)) from error
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    async def run(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` atomically, in the order of asking, even if the caller is cancelled meanwhile.

        It may be rolled back and called again, so it must change nothing but the database.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put(_Job(lambda tx: work(tx, *args, **kwargs), future))
        return await future

    async def insist(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but waits out a full disk: for recording what must not happen twice."""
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
            while len(waiting) < BATCH and not self._jobs.empty():
                waiting.append(self._jobs.get())
            closing = None in waiting
            batch = [job for job in waiting if job]
            if len(batch) == 1 or not self._commit(batch):
                for job in batch:  # alone, so that one failure costs the others nothing
                    self._commit([job])
            self._loop.call_soon_threadsafe(self._finish, batch)
        self._connection.close()
        self._engine.dispose()

    def _commit(self, batch: list[_Job]) -> bool:
        try:
            with self._connection.begin():
                for job in batch:
                    tx = Transaction(self._connection)
                    job.result, job.error, job.signals = job.work(tx), None, tx.signals
        except Exception as error:  # noqa: BLE001 - raised again in whoever asked
            with contextlib.suppress(sqlite3.Error, DBAPIError):
                self._connection.connection.rollback()  # SQLAlchemy leaves it open if COMMIT itself failed
            for job in batch:
                job.error = StoreError(str(error.orig)) if isinstance(error, DBAPIError) else error
                job.signals = []
            return False
        return True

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


def _open(url: str) -> Engine:
    engine = create_engine(
        url,
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None, "check_same_thread": False},
        json_serializer=functools.partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _use_wal(connection)
        for pragma in ("synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads first and asks for the write lock later can fail without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    """The switch ignores the busy timeout, and two processes may both be first to open a new database."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
