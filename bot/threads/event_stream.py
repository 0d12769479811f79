"""Follows a thread. Signals only say when to look: what is stored is the truth, whoever wrote it."""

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

POLL_SECONDS = 2.0  # for what no signal tells
IDLE_POLL_EXTRA_SECONDS = (
    30.0  # more, while nothing is at work: only another process could change the thread untold
)
DELTA_BATCH_SECONDS = 0.03  # deltas that come faster than this travel together
BATCH_SIZE = 200  # entries, and runs, of one look

_CURSOR = re.compile(r"[0-9]{1,9}(-[0-9]{1,9})(-[0-9]{1,9}\.[0-9]{1,9}){0,500}")


@dataclass
class Cursor:
    """How much of a thread a reader has. Entries are counted by thread, and events by run."""

    revision: int
    newest_run: int
    runs: dict[int, int]  # the last event of each that has not ended

    @classmethod
    def now(cls, tx: Transaction, thread: Thread) -> Self:
        unfinished = dict.fromkeys(threads.run_states(tx, thread.address), 0)
        return cls(thread.revision, threads.newest_run(tx, thread.address), unfinished)

    @classmethod
    def read(cls, text: str) -> Self:
        if text == "0":
            return cls(0, 0, {})
        if not _CURSOR.fullmatch(text):
            raise ApiError(
                "invalid", "That is no cursor. Use an event's id, a cursor that you were given, or 0."
            )
        revision, newest, *runs = text.split("-")
        return cls(int(revision), int(newest), {int(a): int(b) for a, b in (run.split(".") for run in runs)})

    def check(self, tx: Transaction, thread: Thread) -> None:
        """A reader who is ahead would miss all that comes until the thread has caught up."""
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
class _Look:
    updates: list[ThreadUpdate]
    cursor: Cursor
    state: shapes.State
    delivering: bool
    complete: bool
    ours: bool  # this process works the thread


async def check(service: ThreadService, caller: Caller, name: str, after: str) -> None:
    """Refuses now what `follow` would refuse at its first look."""
    await service.db.read(lambda tx: Cursor.read(after).check(tx, service.thread(tx, caller, name)))


async def follow(
    service: ThreadService,
    caller: Caller,
    name: str,
    after: str | None = None,
    *,
    until_settled: bool = False,
) -> AsyncGenerator[ThreadUpdate, None]:
    """Its first look always yields the state. It has settled once it is idle, or waits for approval."""
    reader = _ThreadReader(service, caller, name, Cursor.read(after) if after else None)
    signals, place = service.db.signals, place_of(caller.id, name)
    with (
        signals.listening(RunEvent, reader.on_event),
        signals.listening(Runnable, reader.on_runnable),
        signals.listening(Settled, reader.on_settled),
        service.channel.reading(place, reader.look_again),
    ):
        while True:
            for update in await reader.news():
                yield update
            if until_settled and reader.state not in (None, "working"):
                return
            await reader.wait()


class _ThreadReader:
    def __init__(self, service: ThreadService, caller: Caller, name: str, cursor: Cursor | None) -> None:
        self._service, self._caller, self._name, self._cursor = service, caller, name, cursor
        self.state: shapes.State | None = None
        self._readings: dict[int, DraftPosition] = {}
        self._woken, self._look_at = asyncio.Event(), 0.0
        self._looking = self._delivering = self._quiet = False

    def look_again(self) -> None:
        self._look_at = 0.0
        self._woken.set()

    def on_runnable(self, signal: Runnable) -> None:
        """It may be a schedule of this thread. As it may be of any other too, the look keeps its pace."""
        if signal.platform == self._service.channel.name:
            self._quiet = False
            self._woken.set()

    def on_settled(self, _: Settled) -> None:
        if self._delivering or self._looking:
            self.look_again()

    def on_event(self, signal: RunEvent) -> None:
        known = self._cursor and signal.run_id in self._cursor.runs
        if isinstance(signal.event, Text):
            if known:
                self._woken.set()
        elif known or (self._looking and self._cursor and signal.run_id > self._cursor.newest_run):
            self.look_again()

    async def wait(self) -> None:
        if self._look_at:
            await asyncio.sleep(DELTA_BATCH_SECONDS if self._readings else 0)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._look_at + IDLE_POLL_EXTRA_SECONDS * self._quiet):
                    await self._woken.wait()

    async def news(self) -> list[ThreadUpdate]:
        self._woken.clear()
        # Taken before the look, so that a draft never comes ahead of the events that led to it.
        drafts, now = dict(self._service.drafts.by_run), asyncio.get_running_loop().time()
        if now < self._look_at:
            return list(self._texts(drafts))
        self._look_at, self._looking, self._quiet = now + POLL_SECONDS, True, True
        look = await self._service.db.read(self._look)
        self._cursor, self._delivering, self._looking = look.cursor, look.delivering, False
        self._quiet &= look.ours and look.state != "working"  # a signal may have come meanwhile
        if not look.complete:
            self.look_again()
        elif look.state != self.state:
            self.state = look.state
            look.updates.append(ThreadUpdate("state", {"state": look.state}, str(look.cursor)))
        return [*look.updates, *self._texts(drafts)]

    def _texts(self, drafts: dict[int, list[str]]) -> Iterator[ThreadUpdate]:
        assert self._cursor
        earlier, self._readings = self._readings, {}
        for run_id in self._cursor.runs:
            if (deltas := self._service.drafts.by_run.get(run_id)) is None or deltas is not drafts.get(
                run_id
            ):
                continue
            reading = earlier.get(run_id)
            reading = self._readings[run_id] = (
                reading if reading and reading.deltas is deltas else DraftPosition(deltas)
            )
            if delta := self._service.drafts.read(reading):
                yield ThreadUpdate(
                    "text", {"run_id": run_id, "delta": delta, "first": not reading.begun}, str(self._cursor)
                )
                reading.begun = True

    def _look(self, tx: Transaction) -> _Look:
        self._service.caller(tx, self._caller.token_id)  # a stream ends with its token
        thread = self._service.thread(tx, self._caller, self._name)
        cursor = copy.deepcopy(self._cursor) or Cursor.now(tx, thread)
        cursor.check(tx, thread)
        states = threads.run_states(tx, thread.address, cursor.newest_run, list(cursor.runs))
        delivering = threads.awaits_delivery(tx, thread.address)
        revised = web_messages.changed_since(tx, thread, cursor.revision, BATCH_SIZE)
        updates: list[ThreadUpdate] = []

        def show_entries(until: float) -> None:
            while revised and revised[0].created_at <= until:
                entry = revised.pop(0)
                cursor.revision = entry.revision
                updates.append(ThreadUpdate("message", views.message(thread, entry), str(cursor)))

        new = [run_id for run_id in states if run_id > cursor.newest_run]
        complete = max(len(revised), len(new)) < BATCH_SIZE
        cursor.runs = {run_id: number for run_id, number in cursor.runs.items() if run_id in states}
        for run_id in sorted({*cursor.runs, *new[:BATCH_SIZE]}):
            for event in event_log.since(tx, run_id, cursor.runs.get(run_id, 0)):
                show_entries(event.at)
                cursor.newest_run, cursor.runs[run_id] = max(cursor.newest_run, run_id), event.number
                if event.kind == "ended":
                    del cursor.runs[run_id]
                data = {"run_id": run_id, "at": shapes.time(event.at), **event.data}
                updates.append(ThreadUpdate(event.kind, data, str(cursor)))
        show_entries(float("inf"))
        state = views.state(states.values(), delivering=delivering)
        ours = thread.address.platform == self._service.channel.name
        return _Look(updates, cursor, state, delivering, complete, ours)
