"""Several processes on one PostgreSQL database: a leader, its standbys, and workers."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_core.db.job_queue import Queue


@dataclass(frozen=True)
class Membership:
    """Where a process's runs come from, and what it does for the others."""

    local: Sequence[str] = ()  # platforms whose runs stay in this process; on SQLite, all of its own
    queue: "Queue | None" = None
    duties: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()
