"""Several processes on one PostgreSQL database: a leader, its standbys, and workers."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_core.db.job_queue import JobQueue


@dataclass(frozen=True)
class ClusterMembership:
    """Where a process's runs come from, and what it does for the others."""

    local: Sequence[str] = ()  # platforms whose runs stay in this process; on SQLite, all of its own
    queue: "JobQueue | None" = None
    background_tasks: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()
