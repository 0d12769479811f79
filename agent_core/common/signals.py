"""How one part of a process wakes another, so that nothing polls. The database stays the truth."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agent_core.common.events import Event


@dataclass(frozen=True)
class Runnable:
    platform: str
    conversation_id: str
    urgent: bool = field(default=False, compare=False)  # it asks no model, so it takes no slot


@dataclass(frozen=True)
class StopAsked:
    run_id: int


@dataclass(frozen=True)
class RunEvent:
    run_id: int
    event: Event


@dataclass(frozen=True)
class Posted:
    platform: str
    room_id: int


@dataclass(frozen=True)
class Settled:
    """An outbox row was delivered, or given up."""

    failed: bool


@dataclass(frozen=True)
class Rescheduled:
    pass


@dataclass(frozen=True)
class Missed:
    """Signals of another process may have been lost."""


Signal = Missed | Rescheduled | Runnable | StopAsked | RunEvent | Posted | Settled
S = TypeVar("S", bound=Signal)


class SignalBus:
    def __init__(self) -> None:
        self._listeners: dict[type, list[Callable[[Any], object]]] = defaultdict(list)

    def send(self, signal: Signal) -> None:
        for listener in self._listeners[type(signal)]:
            listener(signal)

    @contextlib.contextmanager
    def listening(self, kind: type[S], listener: Callable[[S], object]) -> Iterator[None]:
        self._listeners[kind].append(listener)
        try:
            yield
        finally:
            self._listeners[kind].remove(listener)

    @contextlib.contextmanager
    def watching(self, *kinds: type[Signal]) -> Iterator[asyncio.Event]:
        """An event that each such signal sets."""
        seen = asyncio.Event()
        with contextlib.ExitStack() as stack:
            for kind in kinds:
                stack.enter_context(self.listening(kind, lambda _: seen.set()))
            yield seen
