"""Keeps the clock for alerts: each hook's chat is told of them once they are on disk."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping

from agent_core.common.data_folder import Home
from agent_core.common.signals import Missed, Rescheduled, Settled
from agent_core.db.database import Database
from agent_core.features.alerts.notifier import Herald
from bot.common.texts import Texts
from bot.settings import Settings
from channels.base import Channel

log = logging.getLogger(__name__)

LONGEST_SLEEP = 30.0  # another process may store an alert, and an investigation may overrun


async def serve(db: Database, settings: Settings, channels: Mapping[str, Channel], say: Texts) -> None:
    async with asyncio.TaskGroup() as tasks:
        for hook in settings.work.hooks.values():
            if channel := channels.get(hook.platform):
                private, threads = channel.is_private(hook.chat), channel.abilities.threads
                tasks.create_task(_attend(db, Herald(hook, private, threads, Home(settings.home), say)))
            elif hook.platform not in settings.channels:
                log.warning(
                    "The hook %s posts to %s, which is not set up. Its alerts are kept, but nobody is told "
                    "until you give that platform's credentials or change the hook's chat.",
                    hook.name,
                    hook.platform,
                )


async def _attend(db: Database, herald: Herald) -> None:
    awaits_delivery = True

    def on_delivery(_: Settled) -> None:
        if awaits_delivery:
            changed.set()

    with db.signals.watching(Rescheduled, Missed) as changed, db.signals.listening(Settled, on_delivery):
        while True:
            changed.clear()
            due_at, awaits_delivery = None, True
            try:
                outlook = await db.insist(herald.tend)
                due_at, awaits_delivery = outlook.due_at, outlook.awaits_delivery
            except Exception:
                log.exception("Cannot post the alerts of %s; it will be tried again", herald.hook.name)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(
                    min(due_at - db.now(), LONGEST_SLEEP) if due_at else LONGEST_SLEEP
                ):
                    await changed.wait()
