"""Deletes files that have not been used for the configured number of days."""

import asyncio
import logging
import time
from collections.abc import Collection
from pathlib import Path

from agent_core.home import Home
from agent_core.store import retention
from agent_core.store.database import Database, StoreError
from agent_core.workspace import WorkspaceError

log = logging.getLogger(__name__)

DAY = 86_400
EVERY = 3600.0


async def serve(db: Database, home: Home, keep_days: int) -> None:
    while True:
        try:
            await prune(db, home, keep_days)
        except (StoreError, OSError) as error:
            log.warning("Cannot prune old files: %s", error)
        await asyncio.sleep(EVERY)


async def prune(db: Database, home: Home, keep_days: int) -> None:
    await db.run(retention.drop_old_keys)
    await asyncio.to_thread(_sweep, home.downloads, ())
    if not keep_days:
        return
    before = time.time() - keep_days * DAY
    await asyncio.to_thread(_sweep, home.snapshots, await db.run(retention.drop_deliveries, before))
    for conversation_id in await db.run(retention.idle_conversations, before):
        # Asked again for each, since somebody may have written while the others were being deleted.
        if await db.run(retention.give_up_files, conversation_id, before):
            try:
                await asyncio.to_thread(home.workspace(conversation_id).remove)
            except WorkspaceError as error:
                log.warning("Cannot prune conversation %s: %s", conversation_id, error)


def _sweep(folder: Path, wanted: Collection[str]) -> None:
    """A young file is spared: it may be on its way into the database."""
    for file in folder.iterdir():
        if file.name not in wanted and file.stat().st_mtime < time.time() - DAY:
            file.unlink(missing_ok=True)
