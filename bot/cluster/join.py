"""Takes the place of a leader, a terminal or an embedded client among the other processes."""

import contextlib
from collections.abc import Collection

from agent_core.common.file_locks import LeaseOwner
from agent_core.db import leader_election
from agent_core.db.aux_connection import AuxConnection
from agent_core.db.database import Database
from agent_core.db.pubsub import PubSub
from bot.cluster import ClusterMembership
from bot.settings import Settings, SettingsError


async def join(
    stack: contextlib.AsyncExitStack,
    settings: Settings,
    db: Database,
    owner: LeaseOwner,
    platforms: Collection[str],
    shareable: Collection[str],
    *,
    runs_agents: bool,
) -> ClusterMembership:
    """Of its `platforms`, the runs of those that are `shareable` go to any worker."""
    url = settings.database_url
    shared = [name for name in platforms if name in shareable]
    local = [name for name in platforms if name not in shareable]
    line = await stack.enter_async_context(contextlib.aclosing(AuxConnection(url)))
    for name in local:  # its lock file may not show on another machine
        if not await leader_election.reserve_platform(line, name):
            raise SettingsError(
                f"A Chital on another machine is using {name} with this database. End it first."
            )
    if not shared:
        return ClusterMembership(local, background_tasks=[PubSub(url, db.signals, "local").serve])

    from agent_core.db import job_queue
    from bot.cluster.dispatcher import Dispatcher

    await db.run(job_queue.install)
    queue = await stack.enter_async_context(contextlib.aclosing(job_queue.JobQueue(url)))
    dispatcher = Dispatcher(db, queue, owner, shared, runs_agents=runs_agents)
    return ClusterMembership(local, queue, [PubSub(url, db.signals, "leader").serve, dispatcher.serve])
