"""Runs work that is due at times stored in the database."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from agent_core.common.signals import Missed, Rescheduled
from agent_core.db.database import Database

MAX_SLEEP_SECONDS = 30.0  # another process may add work, and the clock may be set


async def run_timer(db: Database, do_due_work: Callable[[], Awaitable[float | None]]) -> None:
    """Call `do_due_work` again at the time that it returns, and whenever a stored time changes."""
    with db.signals.watching(Rescheduled, Missed) as changed:
        while True:
            changed.clear()
            await sleep_until(db, await do_due_work(), changed)


async def sleep_until(db: Database, due_at: float | None, changed: asyncio.Event) -> None:
    """Sleep until `due_at` or until `changed` is set, but never longer than MAX_SLEEP_SECONDS."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(
            min(due_at - db.now(), MAX_SLEEP_SECONDS) if due_at else MAX_SLEEP_SECONDS
        ):
            await changed.wait()
