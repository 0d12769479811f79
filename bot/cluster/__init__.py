"""Coordinates several processes on one PostgreSQL database: a leader, its standbys, and workers."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_core.db.job_queue import JobQueue


@dataclass(frozen=True)
class ClusterMembership:
    """Says where a process gets its runs, and which tasks it does for the other processes."""

    local: Sequence[str] = ()  # platforms whose runs stay in this process; on SQLite, all of its own
    queue: "JobQueue | None" = None
    background_tasks: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()
