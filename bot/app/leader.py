"""Lets one `chital run` lead while the others stand by.

A leader that cannot renew its lock steps down by its own clock, some seconds before another may take it.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine

from agent_core.common.file_locks import LeaseOwner
from agent_core.db import leader_election
from agent_core.db.database import StoreError
from agent_core.db.leader_election import LeaderLock
from bot.app import bootstrap
from bot.monitoring.probes import probes
from bot.settings import Settings

log = logging.getLogger(__name__)

LeaderJob = Callable[[Callable[[], bool]], Coroutine[None, None, int]]

LOCK_SECONDS = 20.0
TERM_SECONDS = 15.0  # the difference is for sends that are in progress
RENEW_SECONDS = 1.0

# The lock expires while a machine is suspended, and Linux's monotonic clock stands still then.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class LeaderTerm:
    """The time for which this process may act as the leader.

    It is counted from before the database was asked, so it never ends later than the lock.
    """

    def __init__(self) -> None:
        self.ends_at = _now() + TERM_SECONDS

    def is_current(self) -> bool:
        return _now() < self.ends_at


async def lead(settings: Settings, job: LeaderJob) -> int:
    """Run `job` whenever this process leads, until the job returns. It gets a check that it still leads."""
    async with contextlib.AsyncExitStack() as stack:
        await bootstrap.open_database(stack, settings, leader_election.install)
    async with contextlib.AsyncExitStack() as stack:
        owner = bootstrap.register_owner(stack, settings)
        lock = await stack.enter_async_context(
            contextlib.aclosing(LeaderLock(settings.database_url, owner.name))
        )
        while True:
            term = await _try_take_lock(lock, owner) or await _stand_by(settings, lock, owner)
            try:
                if (code := await _run_term(term, lock, job)) is not None:
                    return code
            except (StoreError, bootstrap.DatabaseOpenError) as error:
                log.error("Cannot lead for now: %s", error)
            finally:
                with contextlib.suppress(StoreError):  # then it expires
                    await lock.release()
            await asyncio.sleep(RENEW_SECONDS)


async def _try_take_lock(lock: LeaderLock, owner: LeaseOwner) -> LeaderTerm | None:
    term = LeaderTerm()
    with contextlib.suppress(StoreError):
        if await lock.take(LOCK_SECONDS, owner.dead_peers()) and term.is_current():
            return term
    return None


async def _stand_by(settings: Settings, lock: LeaderLock, owner: LeaseOwner) -> LeaderTerm:
    log.warning("Standing by until the leading `chital run` is gone and the database answers")
    async with probes(settings.gateway, lambda: None):
        while not (term := await _try_take_lock(lock, owner)):  # noqa: ASYNC110 - nothing signals expiry
            await asyncio.sleep(RENEW_SECONDS)
    log.info("Taking over as the leader")
    return term


async def _run_term(term: LeaderTerm, lock: LeaderLock, job: LeaderJob) -> int | None:
    """Run the job while renewing the lock. Return its exit code, or None if the term ended first."""
    try:
        async with asyncio.timeout_at(_to_loop_time(term.ends_at)) as timeout:
            renewing = asyncio.create_task(_renew(term, lock, timeout))
            return await job(term.is_current)
    except TimeoutError:
        if not timeout.expired():
            raise
        log.warning("This process could not renew the leader's lock, and has stopped polling and sending")
        return None
    finally:
        renewing.cancel()
        await asyncio.wait([renewing])


async def _renew(term: LeaderTerm, lock: LeaderLock, timeout: asyncio.Timeout) -> None:
    while term.is_current():
        asked_at = _now()
        with contextlib.suppress(StoreError):
            renewed = await lock.renew(LOCK_SECONDS)
            if term.is_current() and not timeout.expired():
                term.ends_at = asked_at + (TERM_SECONDS if renewed else 0)
                timeout.reschedule(_to_loop_time(term.ends_at))
        await asyncio.sleep(RENEW_SECONDS)
    if not timeout.expired():  # the loop's clock has missed a suspend
        timeout.reschedule(_to_loop_time(term.ends_at))


def _now() -> float:
    return time.clock_gettime(_CLOCK)


def _to_loop_time(moment: float) -> float:
    return asyncio.get_running_loop().time() + moment - _now()
