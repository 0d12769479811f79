"""The SQLite driver. The file's write lock makes transactions run one at a time."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator

from sqlalchemy import Connection, create_engine, event
from sqlalchemy.exc import DBAPIError
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from agent_core.db.driver import BUSY_TIMEOUT_SECONDS, Clock, Driver, T, to_json

_PERMANENT_ERRORS = (
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_RANGE,
    sqlite3.SQLITE_TOOBIG,
)


class SQLite(Driver):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.engine = create_engine(
            url,
            connect_args={
                "timeout": BUSY_TIMEOUT_SECONDS,
                "isolation_level": None,
                "check_same_thread": False,
            },
            json_serializer=to_json,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", _configure)

    def transact(self, work: Callable[[Connection, Clock], T]) -> T:
        # A transaction that reads first and asks for the write lock later can fail without waiting.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            return work(connection, time.time)

    def snapshot(self) -> contextlib.AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    def is_outage(self, error: BaseException | None) -> bool:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        # We make no triggers, so one that refuses is somebody else's, and may be taken away.
        return code & 0xFF not in _PERMANENT_ERRORS or code == sqlite3.SQLITE_CONSTRAINT_TRIGGER

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self.translate_errors(), self.connection.begin():
                self.connection.exec_driver_sql(begin)
                yield self.connection
        except Exception:
            with contextlib.suppress(sqlite3.Error, DBAPIError):
                self.connection.connection.rollback()  # SQLAlchemy leaves it open if COMMIT itself failed
            raise


# The switch to WAL ignores the busy timeout, and two processes may both be first to open a new database.
@retry(
    retry=retry_if_exception(lambda error: getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY),
    stop=stop_after_delay(BUSY_TIMEOUT_SECONDS),
    wait=wait_fixed(0.05),
    reraise=True,
)
def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
