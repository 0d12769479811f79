"""Carries signals between processes by LISTEN and NOTIFY. Any may be lost, so all look again now and then."""

import asyncio
import contextlib
import json
import logging
import secrets
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from agent_core.common.events import Event, Text
from agent_core.common.signals import (
    Missed,
    Posted,
    Rescheduled,
    RunEvent,
    Runnable,
    Settled,
    Signal,
    SignalBus,
    StopAsked,
)
from agent_core.db import aux_connection
from agent_core.db.driver import StoreError

log = logging.getLogger(__name__)

ProcessRole = Literal["leader", "worker", "local"]  # the last is a terminal, or an embedded client

POLL_SECONDS = 5.0  # a process may die between its commit and its word of that
BATCH_DELAY_SECONDS = 0.1  # progress waits this long for company, since each NOTIFY wakes every listener
MAX_PAYLOAD_CHARS = 7_900  # of ASCII; the server takes under 8,000 bytes

_HEARS: Mapping[ProcessRole, tuple[type[Signal], ...]] = {
    "leader": (RunEvent, Runnable, Posted, Rescheduled, StopAsked),
    "worker": (StopAsked, Settled),
    "local": (Runnable, Posted, Rescheduled, StopAsked),
}
_KINDS = {kind.__name__: kind for kind in (*typing.get_args(Signal), *typing.get_args(Event))}
_NOTIFY = "SELECT pg_notify(c, p) FROM unnest(%(channels)s::text[], %(payloads)s::text[]) AS sent (c, p)"


class PubSub:
    def __init__(self, url: str, signals: SignalBus, part: ProcessRole) -> None:
        self._url, self._signals, self._part = url, signals, part
        self._name, self._line = secrets.token_hex(4), aux_connection.AuxConnection(url)
        self._waiting: list[Signal] = []
        self._any, self._pressing = asyncio.Event(), asyncio.Event()
        self._pieces: list[str] = []
        self._repeating = False

    async def serve(self) -> None:
        with contextlib.ExitStack() as stack:
            for kind in {kind for kinds in _HEARS.values() for kind in kinds}:
                if kind is not RunEvent or self._part == "worker":  # the others show their runs themselves
                    stack.enter_context(self._signals.listening(kind, self._take))
            async with contextlib.aclosing(self._line), asyncio.TaskGroup() as tasks:
                tasks.create_task(aux_connection.listen(self._url, [f"chital_{self._part}"], self._hear))
                tasks.create_task(self._tell())
                while True:
                    await asyncio.sleep(POLL_SECONDS)
                    self._repeat(Missed())

    def _take(self, signal: Signal) -> None:
        if not self._repeating:
            self._waiting.append(signal)
            self._any.set()
            if not isinstance(signal, RunEvent | Settled):
                self._pressing.set()

    async def _tell(self) -> None:
        while await self._any.wait():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(BATCH_DELAY_SECONDS):
                    await self._pressing.wait()
            batch, self._waiting = merge_text_deltas(self._waiting), []
            self._any.clear()
            self._pressing.clear()
            if notices := list(self._notices(batch)):
                channels, payloads = zip(*notices, strict=True)
                try:
                    await self._line.rows(_NOTIFY, channels=list(channels), payloads=list(payloads))
                except StoreError as error:
                    log.debug("Cannot signal other processes: %s", error)

    def _notices(self, batch: Sequence[Signal]) -> Iterator[tuple[str, str]]:
        """One statement sends them all, so the pieces of a long text arrive together and in order."""
        for part, kinds in _HEARS.items():
            wanted = [_encode(signal) for signal in batch if isinstance(signal, kinds)]
            if wanted and not part == self._part == "leader":
                text = json.dumps(wanted, separators=(",", ":"))
                for at in range(0, len(text), MAX_PAYLOAD_CHARS):
                    left = (
                        len(text) - at - 1
                    ) // MAX_PAYLOAD_CHARS  # also keeps equal pieces from being merged
                    yield f"chital_{part}", f"{self._name} {left} {text[at : at + MAX_PAYLOAD_CHARS]}"

    async def _hear(self, payload: str | None) -> None:
        if payload is None:
            self._pieces = []
            self._repeat(Missed())
            return
        try:
            sender, left, piece = payload.split(" ", 2)
            self._pieces.append(piece)
            if int(left):
                return
            heard = [] if sender == self._name else [_decode(*it) for it in json.loads("".join(self._pieces))]
        except (ValueError, KeyError, TypeError):  # as from another version, during an upgrade
            heard = [Missed()]
        self._pieces = []
        self._repeat(*heard)

    def _repeat(self, *signals: Signal) -> None:
        """In this process alone."""
        self._repeating = True
        try:
            for signal in signals:
                self._signals.send(signal)
        finally:
            self._repeating = False


def merge_text_deltas(signals: Sequence[Signal]) -> list[Signal]:
    """With each run's deltas joined, but never across another event of that run."""
    kept: list[Signal] = []
    drafts: dict[int, tuple[int, Text]] = {}  # by run: where in `kept`, and the text so far
    for signal in signals:
        if isinstance(signal, RunEvent):
            draft, event = drafts.pop(signal.run_id, None), signal.event
            if isinstance(event, Text) and draft and not event.first:
                at, joined = draft[0], Text(draft[1].delta + event.delta, draft[1].first)
                kept[at], drafts[signal.run_id] = RunEvent(signal.run_id, joined), (at, joined)
                continue
            if isinstance(event, Text):
                drafts[signal.run_id] = len(kept), event
        kept.append(signal)
    return kept


def _encode(it: Signal | Event) -> tuple[str, dict[str, Any]]:
    return type(it).__name__, vars(it) | ({"event": _encode(it.event)} if isinstance(it, RunEvent) else {})


def _decode(kind: str, fields: dict[str, Any]) -> Any:
    return _KINDS[kind](**fields | ({"event": _decode(*fields["event"])} if "event" in fields else {}))
