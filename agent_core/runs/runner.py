"""Works this process's conversations: each one run at a time, many side by side."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Coroutine
from datetime import tzinfo
from typing import Any

from agent_core.common import log_context
from agent_core.common.file_locks import LeaseOwner
from agent_core.common.keyed_tasks import KeyedTasks
from agent_core.common.messages import Message
from agent_core.common.signals import Runnable, StopAsked
from agent_core.common.translation import Translator
from agent_core.db.database import Database, StoreError, Transaction
from agent_core.db.driver import DatabaseUnreachableError
from agent_core.runs import leases, lifecycle, runs
from agent_core.runs.lifecycle import AwaitingInput, RunClaim, RunResult
from agent_core.runs.recall import NO_RECALL, Recall

log = logging.getLogger(__name__)

SWEEP_INTERVAL_SECONDS = 5.0
MAX_CRASHES = 3  # a run that was cut off more often than this may be the cause


async def expire_dead_leases(db: Database, owner: LeaseOwner) -> None:
    """Free the leases of processes that have died on this machine."""
    for name in owner.dead_peers():
        await db.run_with_retry(leases.expire_all, name)
        owner.forget(name)


class Runner:
    """It finds the work on its own `platforms` by itself. Any other is handed to it."""

    def __init__(
        self,
        db: Database,
        owner: LeaseOwner,
        platforms: Collection[str],
        agent: Callable[[RunClaim], Coroutine[Any, Any, RunResult]],
        say: Translator,
        zone: tzinfo,
        max_runs: int,
        recall: Recall = NO_RECALL,
        before_end: Callable[[Transaction, RunClaim, RunResult], RunResult] = lambda tx, claim, ending: (
            ending
        ),
    ) -> None:
        self._db, self._owner, self._platforms = db, owner, platforms
        self._agent, self._say, self._zone = agent, say, zone
        self._recall, self._before_end = recall, before_end
        self._slots = asyncio.Semaphore(max_runs)
        self._tasks = asyncio.TaskGroup()
        self._lanes = KeyedTasks(self._tasks, self._attend)
        self._at_work: dict[int, tuple[str, asyncio.Task[RunResult]]] = {}  # by run

    async def serve(self) -> None:
        """Until cancelled. Runs that are cut off by that stay as they are, to be resumed."""
        signals = self._db.signals
        try:
            async with self._tasks:
                if self._platforms:
                    await expire_dead_leases(self._db, self._owner)
                with signals.listening(Runnable, self._wake), signals.listening(StopAsked, self._stop_soon):
                    while True:
                        await self._sweep()
                        await asyncio.sleep(SWEEP_INTERVAL_SECONDS)
        finally:
            with contextlib.suppress(StoreError):  # then they expire
                await self._db.run(leases.release_all, self._owner)

    async def work(self, conversation: Runnable) -> None:
        """Until it is idle, or at once if it is at work here. It goes on even if the caller is cancelled."""
        if task := self._lanes.wake(conversation):
            await asyncio.wait([task])

    async def _sweep(self) -> None:
        """Renew our leases, and catch up with what no signal tells: a restart, or another process."""
        at_work = dict(self._at_work)

        def look(tx: Transaction) -> tuple[set[str], list[int], list[runs.Run]]:
            return (
                leases.renew(tx, [where for where, _ in at_work.values()], self._owner) if at_work else set(),
                runs.with_stop_request(tx, list(at_work)) if at_work else [],
                runs.unfinished_on(tx, self._platforms) if self._platforms else [],
            )

        try:
            ours, stopped, unfinished = await self._db.run(look)
        except StoreError as error:
            log.error("Cannot use the database: %s", error)
            return
        for conversation_id, task in at_work.values():
            if conversation_id not in ours:
                task.cancel()
        for run_id in stopped:
            self._stop(run_id)
        for run in unfinished:
            runnable = runs.runnable(run.conversation.address.platform, run.conversation.id, run.kind)
            if runnable not in self._lanes:
                self._lanes.wake(runnable)

    def _wake(self, signal: Runnable) -> None:
        if signal.platform in self._platforms or signal in self._lanes:
            self._lanes.wake(signal)

    def _stop_soon(self, signal: StopAsked) -> None:
        """Not at once: a run that was claimed in the same commit has yet to be put to work."""
        asyncio.get_running_loop().call_soon(self._stop, signal.run_id)

    def _stop(self, run_id: int) -> None:
        if run_id in self._at_work and not (task := self._at_work[run_id][1]).cancelling():
            task.cancel()

    async def _attend(self, signal: Runnable) -> None:
        conversation_id = signal.conversation_id
        try:
            async with contextlib.nullcontext() if signal.urgent else self._slots:
                match await self._db.run(
                    lifecycle.claim, conversation_id, self._owner, self._zone, self._recall
                ):
                    case RunClaim() as claim:
                        await self._see_through(claim)
                    case AwaitingInput(seconds):
                        asyncio.get_running_loop().call_later(seconds, self._db.signals.send, signal)
        except leases.LeaseLost:
            log.warning("Another process has taken over conversation %s", conversation_id)
        except Exception:
            log.exception("Cannot work conversation %s for now; it will be tried again", conversation_id)

    async def _see_through(self, claim: RunClaim) -> None:
        marked = log_context.run_id.set(claim.run.id)
        try:
            await self._perform(claim)
        except DatabaseUnreachableError as error:
            log.warning("Run %d will be resumed when the database is back: %s", claim.run.id, error)
            await self._db.run_with_retry(leases.release_unfinished, claim.run.conversation.id, claim.lease)
        finally:
            log_context.run_id.reset(marked)

    async def _perform(self, claim: RunClaim) -> None:
        try:
            try:
                ending = await self._work(claim)
                await self._db.run_with_retry(self._finish, claim, ending)
            except leases.AwaitsApproval:
                await self._db.run_with_retry(lifecycle.park, claim)
                return
        except leases.RunStopped:
            note = Message("note", "The user stopped that task. Do not take it up again unless asked.")
            text = self._say(claim.run.speaker.language, "run.stopped")
            if claim.cut_off:
                text += "\n\n" + self._say(claim.run.speaker.language, "run.partly_done")
            await self._db.run_with_retry(lifecycle.finish, claim, ending := RunResult("stopped", text, note))
        log.info("Run %d ended: %s", claim.run.id, ending.outcome)

    def _finish(self, tx: Transaction, claim: RunClaim, ending: RunResult) -> None:
        lifecycle.finish(tx, claim, self._before_end(tx, claim, ending))

    async def _work(self, claim: RunClaim) -> RunResult:
        run = claim.run
        if run.stop_asked:
            raise leases.RunStopped
        if run.crashes > MAX_CRASHES:
            note = Message("note", "That task was given up, because the bot kept going down during it.")
            return RunResult(
                "failed", self._say(run.speaker.language, "run.crashed", times=run.crashes), note
            )
        task = asyncio.create_task(self._agent(claim))
        self._at_work[run.id] = (run.conversation.id, task)
        try:
            return await task
        except asyncio.CancelledError:
            if (this := asyncio.current_task()) and this.cancelling():
                raise
            raise leases.RunStopped from None
        except (leases.RunInterrupt, StoreError):
            raise
        except Exception:
            log.exception("Run %d failed", run.id)
            text = self._say(run.speaker.language, "run.error", run=run.id)
            if any(said.calls for said in claim.transcript.own):
                text += "\n\n" + self._say(run.speaker.language, "run.partly_done")
            return RunResult("failed", text, joins_history=False)
        finally:
            del self._at_work[run.id]
