"""Streams a thread's messages and run events to a reader.

Updates are read from the database, whichever process wrote them. Signals only say when to poll.
"""

import asyncio
import contextlib
import copy
import re
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from typing import Any, Self

from agent_core.common.events import Text
from agent_core.common.signals import RunEvent, Runnable, Settled
from agent_core.db.database import Transaction
from agent_core.runs import event_log
from agent_core.threads import threads, web_messages
from agent_core.threads.threads import Thread
from bot.common.api_errors import ApiError
from bot.threads import shapes, views
from bot.threads.channel import place_of
from bot.threads.drafts import DraftPosition
from bot.threads.service import Caller, ThreadService

POLL_SECONDS = 2.0  # for changes that send no signal
# Added while the thread is idle, when only another process could change it without a signal.
IDLE_POLL_EXTRA_SECONDS = 30.0
DELTA_BATCH_SECONDS = 0.03  # deltas that arrive faster than this are sent together
BATCH_SIZE = 200  # messages, and runs, per poll

_CURSOR = re.compile(r"[0-9]{1,9}(-[0-9]{1,9})(-[0-9]{1,9}\.[0-9]{1,9}){0,500}")


@dataclass
class Cursor:
    """Marks a reader's position in a thread: the revision of its messages, and an event in each run."""

    revision: int
    newest_run: int
    runs: dict[int, int]  # the last event of each that has not ended

    @classmethod
    def now(cls, tx: Transaction, thread: Thread) -> Self:
        """Return the position after the thread's messages, and before the events of its unfinished runs."""
        unfinished = dict.fromkeys(threads.run_states(tx, thread.address), 0)
        return cls(thread.revision, threads.newest_run(tx, thread.address), unfinished)

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse a cursor. "0" is the start of the thread."""
        if text == "0":
            return cls(0, 0, {})
        if not _CURSOR.fullmatch(text):
            raise ApiError(
                "invalid", "That is no cursor. Use an event's id, a cursor that you were given, or 0."
            )
        revision, newest, *runs = text.split("-")
        return cls(int(revision), int(newest), {int(a): int(b) for a, b in (run.split(".") for run in runs)})

    def check(self, tx: Transaction, thread: Thread) -> None:
        """Refuse a cursor that is ahead of the thread, because its reader would miss updates."""
        if self.revision > thread.revision or self.newest_run > threads.newest_run(tx, thread.address):
            raise ApiError(
                "gone", "The cursor is ahead of the thread, which was replaced or restored. Read it again."
            )

    def __str__(self) -> str:
        runs = (f"-{run_id}.{number}" for run_id, number in self.runs.items())
        return f"{self.revision}-{self.newest_run}{''.join(runs)}"


@dataclass(frozen=True)
class ThreadUpdate:
    event: str  # message, text, state, or a run's event, such as step
    data: Any
    id: str  # the cursor after it


@dataclass(frozen=True)
class _PollResult:
    updates: list[ThreadUpdate]
    cursor: Cursor
    state: shapes.State
    delivering: bool
    complete: bool
    runs_here: bool  # this process runs the thread


async def check(service: ThreadService, caller: Caller, name: str, after: str) -> None:
    """Raise now the errors that `follow` would raise at its first poll."""
    await service.db.read(lambda tx: Cursor.read(after).check(tx, service.thread(tx, caller, name)))


async def follow(
    service: ThreadService,
    caller: Caller,
    name: str,
    after: str | None = None,
    *,
    until_settled: bool = False,
) -> AsyncGenerator[ThreadUpdate, None]:
    """Yield a thread's updates after a cursor, always including its state.

    With `until_settled`, stop once the thread is idle or waits for approval.
    """
    reader = _ThreadReader(service, caller, name, Cursor.read(after) if after else None)
    signals, place = service.db.signals, place_of(caller.id, name)
    with (
        signals.listening(RunEvent, reader.on_event),
        signals.listening(Runnable, reader.on_runnable),
        signals.listening(Settled, reader.on_settled),
        service.channel.reading(place, reader.poll_now),
    ):
        while True:
            for update in await reader.read_updates():
                yield update
            if until_settled and reader.state not in (None, "working"):
                return
            await reader.wait()


class _ThreadReader:
    def __init__(self, service: ThreadService, caller: Caller, name: str, cursor: Cursor | None) -> None:
        self._service, self._caller, self._name, self._cursor = service, caller, name, cursor
        self.state: shapes.State | None = None
        self._positions: dict[int, DraftPosition] = {}
        self._woken, self._next_poll_at = asyncio.Event(), 0.0
        self._polling = self._delivering = self._idle = False

    def poll_now(self) -> None:
        self._next_poll_at = 0.0
        self._woken.set()

    def on_runnable(self, signal: Runnable) -> None:
        """Return to the normal polling interval, because the new run may be a schedule of this thread."""
        if signal.platform == self._service.channel.name:
            self._idle = False
            self._woken.set()

    def on_settled(self, _: Settled) -> None:
        if self._delivering or self._polling:
            self.poll_now()

    def on_event(self, signal: RunEvent) -> None:
        known = self._cursor and signal.run_id in self._cursor.runs
        if isinstance(signal.event, Text):
            if known:
                self._woken.set()
        elif known or (self._polling and self._cursor and signal.run_id > self._cursor.newest_run):
            self.poll_now()

    async def wait(self) -> None:
        if self._next_poll_at:
            await asyncio.sleep(DELTA_BATCH_SECONDS if self._positions else 0)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._next_poll_at + IDLE_POLL_EXTRA_SECONDS * self._idle):
                    await self._woken.wait()

    async def read_updates(self) -> list[ThreadUpdate]:
        """Return the updates since the last call. The database is read only if a poll is due."""
        self._woken.clear()
        # Copied before the poll, so that a draft never comes before the events that led to it.
        drafts, now = dict(self._service.drafts.by_run), asyncio.get_running_loop().time()
        if now < self._next_poll_at:
            return list(self._draft_updates(drafts))
        self._next_poll_at, self._polling, self._idle = now + POLL_SECONDS, True, True
        result = await self._service.db.read(self._poll)
        self._cursor, self._delivering, self._polling = result.cursor, result.delivering, False
        self._idle &= result.runs_here and result.state != "working"  # a signal may have come meanwhile
        if not result.complete:
            self.poll_now()
        elif result.state != self.state:
            self.state = result.state
            result.updates.append(ThreadUpdate("state", {"state": result.state}, str(result.cursor)))
        return [*result.updates, *self._draft_updates(drafts)]

    def _draft_updates(self, drafts: dict[int, list[str]]) -> Iterator[ThreadUpdate]:
        assert self._cursor
        earlier, self._positions = self._positions, {}
        for run_id in self._cursor.runs:
            deltas = self._service.drafts.by_run.get(run_id)
            if deltas is None or deltas is not drafts.get(run_id):
                continue
            position = earlier.get(run_id)
            position = self._positions[run_id] = (
                position if position and position.deltas is deltas else DraftPosition(deltas)
            )
            if delta := self._service.drafts.read(position):
                yield ThreadUpdate(
                    "text", {"run_id": run_id, "delta": delta, "first": not position.begun}, str(self._cursor)
                )
                position.begun = True

    def _poll(self, tx: Transaction) -> _PollResult:
        self._service.caller(tx, self._caller.token_id)  # a stream ends with its token
        thread = self._service.thread(tx, self._caller, self._name)
        cursor = copy.deepcopy(self._cursor) or Cursor.now(tx, thread)
        cursor.check(tx, thread)
        states = threads.run_states(tx, thread.address, cursor.newest_run, list(cursor.runs))
        delivering = threads.awaits_delivery(tx, thread.address)
        revised = web_messages.changed_since(tx, thread, cursor.revision, BATCH_SIZE)
        updates: list[ThreadUpdate] = []

        def add_messages(until: float) -> None:
            while revised and revised[0].created_at <= until:
                message = revised.pop(0)
                cursor.revision = message.revision
                updates.append(ThreadUpdate("message", views.message(thread, message), str(cursor)))

        new = [run_id for run_id in states if run_id > cursor.newest_run]
        complete = max(len(revised), len(new)) < BATCH_SIZE
        cursor.runs = {run_id: number for run_id, number in cursor.runs.items() if run_id in states}
        for run_id in sorted({*cursor.runs, *new[:BATCH_SIZE]}):
            for event in event_log.since(tx, run_id, cursor.runs.get(run_id, 0)):
                add_messages(event.at)
                cursor.newest_run, cursor.runs[run_id] = max(cursor.newest_run, run_id), event.number
                if event.kind == "ended":
                    del cursor.runs[run_id]
                data = {"run_id": run_id, "at": shapes.time(event.at), **event.data}
                updates.append(ThreadUpdate(event.kind, data, str(cursor)))
        add_messages(float("inf"))
        state = views.state(states.values(), delivering=delivering)
        ours = thread.address.platform == self._service.channel.name
        return _PollResult(updates, cursor, state, delivering, complete, ours)
