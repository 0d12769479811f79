"""A connection to PostgreSQL beside the one for the tables. What goes over it does not wait for a turn."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection
from typing import Any, LiteralString, TypeVar

import psycopg
from psycopg.sql import SQL, Identifier

from agent_core.db.driver import StoreError, error_summary
from agent_core.db.postgresql import connection_options

T = TypeVar("T")
RawConnection = psycopg.AsyncConnection[Any]

RETRY_SECONDS = 0.5


class AuxConnection:
    """It connects when needed. Unless it is `durable`, a crash of the server may lose its last writes."""

    def __init__(self, url: str, *, durable: bool = False) -> None:
        self._url, self._durable = url, durable
        self._raw: RawConnection | None = None
        self._connecting = asyncio.Lock()

    async def rows(self, statement: LiteralString, **values: object) -> list[tuple[Any, ...]]:
        async def ask(raw: RawConnection) -> list[tuple[Any, ...]]:
            cursor = await raw.execute(statement, values)
            return await cursor.fetchall() if cursor.description else []

        return await self.use(ask)

    async def use(self, work: Callable[[RawConnection], Awaitable[T]]) -> T:
        """`work` is called again if the connection turns out to have broken. Raises StoreError."""
        try:
            raw = await self._connected()
            try:
                return await work(raw)
            except Exception:
                if not raw.closed:
                    raise
            return await work(await self._connected())
        except psycopg.Error as error:
            raise StoreError(error_summary(error)) from None

    async def aclose(self) -> None:
        if self._raw:
            await self._raw.close()

    async def _connected(self) -> RawConnection:
        async with self._connecting:
            if self._raw is None or self._raw.closed:
                self._raw = await _connect(self._url)
                if not self._durable:
                    await self._raw.execute("SET synchronous_commit = off")
            return self._raw


async def listen(url: str, channels: Collection[str], hear: Callable[[str | None], Awaitable[None]]) -> None:
    """Until cancelled. `hear` gets each payload, and None on connecting, since some may have been missed."""
    while True:
        with contextlib.suppress(psycopg.Error):
            raw = await _connect(url)
            try:
                for channel in channels:
                    await raw.execute(SQL("LISTEN {}").format(Identifier(channel)))
                await hear(None)
                async for notice in raw.notifies():
                    await hear(notice.payload)
            finally:
                await raw.close()
        await asyncio.sleep(RETRY_SECONDS)


async def _connect(url: str) -> RawConnection:
    return await psycopg.AsyncConnection.connect(autocommit=True, **connection_options(url))
