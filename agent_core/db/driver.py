"""The interface and errors that the SQLite and PostgreSQL drivers share.

Both run transactions one at a time, across processes too.
"""

import abc
import contextlib
import json
import math
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

T = TypeVar("T")
Clock = Callable[[], float]

BUSY_TIMEOUT_SECONDS = 30  # how long another process may hold the lock


class StoreError(Exception):
    """The database cannot be used now, but may be later. Nothing of the transaction was kept."""


class DatabaseUnreachableError(StoreError):
    """The server is unavailable, or another process holds the lock. Any other transaction would fail too."""


class TransactionRejectedError(Exception):
    """The database will never accept this transaction, so a retry is useless."""


class Driver(abc.ABC):
    """One connection, for one thread at a time. Its methods block."""

    engine: Engine
    connection: Connection
    connected_at = -math.inf  # to a server, by the monotonic clock

    def __init__(self) -> None:
        self.closing = threading.Event()  # ends any wait for a server

    def open(self) -> None:
        with self.translate_errors():
            self.connection = self.engine.connect()

    def close(self) -> None:
        self.connection.close()
        self.engine.dispose()

    @abc.abstractmethod
    def transact(self, work: Callable[[Connection, Clock], T]) -> T:
        """Commit `work` exactly once, or raise. It may be rolled back and called again."""

    def read(self, work: Callable[[Connection, Clock], T]) -> T:
        """Like `transact`, for work that writes nothing."""
        return self.transact(work)

    @abc.abstractmethod
    def snapshot(self) -> contextlib.AbstractContextManager[Connection]:
        """Open a transaction that reads one moment's state, while others go on writing."""

    @abc.abstractmethod
    def is_outage(self, error: BaseException | None) -> bool: ...

    def explain(self, error: BaseException | None) -> Exception:
        """Turn a driver's error into a StoreError if a retry may help, or else a TransactionRejectedError."""
        return (StoreError if self.is_outage(error) else TransactionRejectedError)(error_summary(error))

    @contextlib.contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise database errors from the block as `explain` classifies them."""
        try:
            yield
        except DBAPIError as error:
            raise self.explain(error.orig) from None


def error_summary(error: BaseException | None) -> str:
    """Return the first line of an error. The other lines may quote a row's data."""
    return str(error).partition("\n")[0].rstrip(".")


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
