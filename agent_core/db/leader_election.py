"""Locks in PostgreSQL that say which process speaks for a platform, on whichever machine."""

from collections.abc import Collection

from sqlalchemy import text

from agent_core.db.aux_connection import AuxConnection
from agent_core.db.database import Transaction
from agent_core.db.postgresql import ADVISORY_LOCK_KEY

_TABLE = "CREATE TABLE IF NOT EXISTS leader_lock (one bool PRIMARY KEY, holder text, expires_at timestamptz)"
_TAKE = """
INSERT INTO leader_lock VALUES (true, %(us)s, now() + make_interval(secs => %(seconds)s))
ON CONFLICT (one) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE leader_lock.holder = ANY(%(gone)s) OR leader_lock.expires_at < now() RETURNING 1
"""
_RENEW = """
UPDATE leader_lock SET expires_at = now() + make_interval(secs => %(seconds)s)
WHERE holder = %(us)s RETURNING 1
"""


def install(tx: Transaction) -> None:
    tx.execute(text(_TABLE))


class LeaderLock:
    """A row that expires. A session's lock would be lost at each restart, and kept by a paused process."""

    def __init__(self, url: str, holder: str) -> None:
        self._line, self._holder = AuxConnection(url, durable=True), holder

    async def take(self, seconds: float, dead: Collection[str]) -> bool:
        return bool(
            await self._line.rows(_TAKE, us=self._holder, seconds=seconds, gone=[self._holder, *dead])
        )

    async def renew(self, seconds: float) -> bool:
        return bool(await self._line.rows(_RENEW, us=self._holder, seconds=seconds))

    async def release(self) -> None:
        await self._line.rows("DELETE FROM leader_lock WHERE holder = %(us)s", us=self._holder)

    async def aclose(self) -> None:
        await self._line.aclose()


async def reserve_platform(line: AuxConnection, platform: str) -> bool:
    """For a terminal or an embedded client, while its line stays open."""
    reserving = "SELECT pg_try_advisory_lock(%(ours)s::int + 1, hashtext(%(name)s))"
    return bool((await line.rows(reserving, ours=ADVISORY_LOCK_KEY[0], name=platform))[0][0])
