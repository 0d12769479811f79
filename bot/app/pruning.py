"""Deletes files that have not been used for the configured number of days."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Collection
from pathlib import Path

from agent_core.common import partial_files
from agent_core.common.data_folder import DISCARDED_PREFIX, DataFolder
from agent_core.common.workspace import remove_tree
from agent_core.db import retention
from agent_core.db.database import StoreError, Transaction
from agent_core.tools.interfaces import Hooks
from bot.common.services import AppServices

log = logging.getLogger(__name__)

DAY_SECONDS = 86_400
PRUNE_INTERVAL_SECONDS = 3600.0


async def serve(services: AppServices) -> None:
    while True:
        try:
            await prune(services, services.settings.keep_days)
        except (StoreError, OSError) as error:
            log.warning("Cannot prune old files: %s", error)
        await asyncio.sleep(PRUNE_INTERVAL_SECONDS)


async def prune(services: AppServices, keep_days: int) -> None:
    """Delete expired files and rows. With `keep_days` at 0, only temporary ones are deleted."""
    db, home = services.db, services.home
    await db.run(retention.drop_old_keys)
    await asyncio.to_thread(partial_files.remove_abandoned, home, services.owner)
    await asyncio.to_thread(_delete_unused, home.downloads, ())  # those of another machine's dead process
    if keep_days:
        before = time.time() - keep_days * DAY_SECONDS
        await asyncio.to_thread(
            _delete_unused, home.snapshots, await db.run(retention.drop_deliveries, before)
        )
        for hooks in services.parts.all(Hooks):
            await db.run(hooks.prune, keep_days * DAY_SECONDS)
        for conversation_id in await db.run(retention.idle_conversations, before):
            await db.run(_discard, services, conversation_id, before)
    await asyncio.to_thread(_delete_discarded, home)


def _discard(tx: Transaction, services: AppServices, conversation_id: str, before: float) -> None:
    """Rename an idle folder within the transaction, so that no run or upload finds it half deleted."""
    home, hooks = services.home, services.parts.all(Hooks)
    in_use = any(conversation_id in each.folders_in_use(tx) for each in hooks)
    if not in_use and retention.mark_files_pruned(tx, conversation_id, before):
        with contextlib.suppress(FileNotFoundError):  # it never had files, or this is a second call
            home.workspace(conversation_id).root.rename(
                home.root / f"{DISCARDED_PREFIX}{secrets.token_hex(8)}"
            )


def _delete_discarded(home: DataFolder) -> None:
    for folder in home.root.glob(f"{DISCARDED_PREFIX}*"):
        try:
            remove_tree(folder)
        except OSError as error:
            log.warning("Cannot delete %s yet: %s", folder, error)


def _delete_unused(folder: Path, wanted: Collection[str]) -> None:
    """Delete files that are not wanted. A recent one is kept, because its row may not be stored yet."""
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # a download that has just been moved
            if file.name not in wanted and file.stat().st_mtime < time.time() - DAY_SECONDS:
                file.unlink()
