"""The PostgreSQL driver. One advisory lock serializes transactions, so that ids grow in commit order.

A transaction costs two round trips beyond its own statements. Each one that writes leaves a receipt, which
distinguishes a commit whose answer was lost from one that never arrived. pg_xact_status cannot do that: after
a crash, the server may give the same transaction id to somebody else.
"""

import contextlib
import itertools
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError
from tenacity import Retrying, retry_if_exception_type

from agent_core.db import postgresql_types
from agent_core.db.driver import (
    BUSY_TIMEOUT_SECONDS,
    Clock,
    DatabaseUnreachableError,
    Driver,
    StoreError,
    T,
    TransactionRejectedError,
    error_summary,
)

log = logging.getLogger(__name__)

ADVISORY_LOCK_KEY = (0x43686974, 1)  # other locks of ours share the first number
MAX_STALL_SECONDS = 4.0  # a process that holds the lock and says nothing for this long is disconnected
RECONNECT_TIMEOUT_SECONDS = 10.0  # once an outage has lasted this long, transactions fail at once
RECONNECT_DELAY_SECONDS = 0.2
MAX_ATTEMPTS = 3
MIN_SERVER_VERSION = 13

_DEFAULTS = {
    "application_name": "chital",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
}
# Connection, read-only, login, no such database, rollback, resources, locks, shutdown, system, rights.
_OUTAGES = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "XX", "42501")

_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = {check}; SET LOCAL idle_in_transaction_session_timeout = {busy};
SELECT pg_advisory_xact_lock({lock[0]}, {lock[1]});
SET LOCAL lock_timeout = {busy};
SELECT date_part('epoch', clock_timestamp())
"""
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT date_part('epoch', now())"
# The server's own timeouts miss a client that stops halfway through sending a query or reading an answer.
_EVICT = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = ({lock[0]}, {lock[1]}, 2)
  AND datname = current_database() AND wait_event_type = 'Client'
  AND state_change < clock_timestamp() - interval '{seconds} seconds'
"""
_RECEIPTS = "CREATE TABLE IF NOT EXISTS commit_receipts (writer text PRIMARY KEY, number bigint, at date)"
_COMMIT = """
INSERT INTO commit_receipts SELECT '{writer}', {number}, current_date
WHERE pg_current_xact_id_if_assigned() IS NOT NULL
ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at;
COMMIT
"""


def connection_options(url: str) -> dict[str, Any]:
    """Return psycopg's arguments for a URL, with our timeouts where the URL sets none."""
    return {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "utf8"}


class _ConnectionLostError(Exception):
    """The connection broke."""


class PostgreSQL(Driver):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._writer, self._numbers = secrets.token_hex(12), itertools.count(1)
        self._outage_since = math.inf
        self.engine = create_engine(
            "postgresql+chital://",
            creator=self._connect,
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",  # BEGIN and COMMIT are ours, to share their round trips
            use_native_hstore=False,
            hide_parameters=True,
        )

    def open(self) -> None:
        super().open()
        try:
            with self._translate_errors():
                if self._send("SELECT to_regclass('commit_receipts')") is None:
                    self._begin_locked()
                    self._send(f"{_RECEIPTS}; COMMIT")
        except (_ConnectionLostError, StoreError, TransactionRejectedError) as error:
            super().close()
            raise StoreError(str(error)) from None

    def close(self) -> None:
        with contextlib.suppress(psycopg.Error):  # old ones are those of processes that were killed
            self._send(
                f"DELETE FROM commit_receipts WHERE writer = '{self._writer}' OR at < current_date - 30"
            )
        with contextlib.suppress(DBAPIError):
            super().close()

    def transact(self, work: Callable[[Connection, Clock], T]) -> T:
        for _ in range(MAX_ATTEMPTS):
            self._reconnect(RECONNECT_TIMEOUT_SECONDS)
            number = 0
            try:
                with self._translate_errors(), self.connection.begin():
                    result = work(self.connection, self._begin_locked())
                    number = next(self._numbers)
                    self._send(_COMMIT.format(writer=self._writer, number=number))
            except _ConnectionLostError as error:
                problem = str(error)
                if not (number and self._was_committed(number)):
                    continue
            return result
        raise DatabaseUnreachableError(problem)

    def read(self, work: Callable[[Connection, Clock], T]) -> T:
        """Run `work` without the lock. Commits are serial, so a snapshot is the state between two."""
        self._reconnect(RECONNECT_TIMEOUT_SECONDS)
        try:
            with self._translate_errors(), self.connection.begin():
                clock_offset = self._send(_BEGIN_READING) - time.monotonic()
                return work(self.connection, lambda: clock_offset + time.monotonic())
        except _ConnectionLostError:
            return self.transact(work)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        try:
            with self._translate_errors(), self.connection.begin():
                self._send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield self.connection
        except _ConnectionLostError as error:
            raise DatabaseUnreachableError(str(error)) from None

    def is_outage(self, error: BaseException | None) -> bool:
        if state := getattr(error, "sqlstate", None):
            return bool(state.startswith(_OUTAGES))
        return isinstance(error, psycopg.OperationalError)

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            raw = psycopg.connect(autocommit=True, **connection_options(self._url))
        except psycopg.Error as error:
            raise DatabaseUnreachableError(error_summary(error)) from None
        if raw.info.server_version < MIN_SERVER_VERSION * 10_000:
            raw.close()
            raise StoreError(f"it needs PostgreSQL {MIN_SERVER_VERSION} or newer")
        if raw.info.parameter_status("server_encoding") != "UTF8":
            raw.close()
            raise StoreError("its encoding is not UTF8; make one with `createdb -E UTF8 -T template0`")
        postgresql_types.adapt(raw)
        self._raw, self.connected_at = raw, time.monotonic()
        return raw

    def _reconnect(self, timeout: float) -> None:
        """Replace a broken connection. `timeout` counts from the start of the outage, not from this call."""
        if self._raw.closed:
            self._outage_since = min(self._outage_since, time.monotonic())
            self.connection.invalidate()
            try:
                self._retry(super().open, deadline=self._outage_since + timeout)
            except StoreError as error:
                raise DatabaseUnreachableError(str(error)) from None
        self._outage_since = math.inf

    def _retry(self, call: Callable[[], T], deadline: float = math.inf) -> T:
        """Repeat `call` while the server is unavailable, until the deadline passes or the driver closes."""
        return Retrying(
            retry=retry_if_exception_type((_ConnectionLostError, StoreError)),
            # The delay is part of `stop`, so that closing ends it without another attempt.
            stop=lambda _: time.monotonic() >= deadline or self.closing.wait(RECONNECT_DELAY_SECONDS),
            reraise=True,
        )(call)

    def _begin_locked(self) -> Clock:
        """Begin a transaction and take the lock. Return the server's clock, which all machines share."""
        deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
        begin = _BEGIN.format(
            lock=ADVISORY_LOCK_KEY, check=round(500 * MAX_STALL_SECONDS), busy=1000 * BUSY_TIMEOUT_SECONDS
        )
        while time.monotonic() < deadline:
            try:
                clock_offset = self._send(begin) - time.monotonic()
            except psycopg.errors.LockNotAvailable:
                self._raw.rollback()
                if self._send(_EVICT.format(lock=ADVISORY_LOCK_KEY, seconds=MAX_STALL_SECONDS)):
                    log.warning("Disconnected a process that had stalled in a transaction")
            else:
                return lambda: clock_offset + time.monotonic()
        raise DatabaseUnreachableError("another process keeps the database locked")

    def _was_committed(self, number: int) -> bool:
        """Check a commit's receipt. This waits out the whole outage, since either guess could do harm."""

        def read_receipt() -> object:
            self._reconnect(math.inf)
            with self._translate_errors(), self.connection.begin():
                self._begin_locked()  # so the transaction in question is over
                return self._send(f"SELECT number FROM commit_receipts WHERE writer = '{self._writer}'")

        log.warning("Lost the database during a commit. Waiting to learn whether it went through")
        try:
            return self._retry(read_receipt) == number
        except (_ConnectionLostError, StoreError):
            raise DatabaseUnreachableError(
                "the server went away, and may have kept the last commit"
            ) from None

    def _send(self, statements: str) -> Any:
        """Run statements in one round trip, and return the first value of the last one."""
        cursor = self._raw.execute(statements, prepare=False)
        while cursor.nextset():
            pass
        return row[0] if cursor.description and (row := cursor.fetchone()) else None

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, psycopg.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if getattr(cause, "sqlstate", None) == "25006":  # a failover left us on a standby
                self._raw.close()
            if self._raw.closed:
                raise _ConnectionLostError(error_summary(cause)) from None
            raise self.explain(cause) from None
