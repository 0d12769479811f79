"""The background task that runs each hook's AlertNotifier whenever an alert is due to be posted."""

import asyncio
import logging

from agent_core.common.signals import Missed, Rescheduled, Settled
from agent_core.db.database import Database
from agent_core.features.alerts.notifier import AlertNotifier
from agent_core.features.alerts.settings import AlertHooks
from bot.common.services import AppServices
from bot.common.timer import sleep_until

log = logging.getLogger(__name__)


async def serve(services: AppServices) -> None:
    """Run a notifier for each hook whose platform this process serves, until shutdown."""
    db, settings, channels = services.db, services.settings, services.channels
    async with asyncio.TaskGroup() as tasks:
        for hook in settings.sections[AlertHooks].values():
            if channel := channels.get(hook.platform):
                private, threads = channel.is_private(hook.chat), channel.capabilities.threads
                tasks.create_task(
                    _run_notifier(db, AlertNotifier(hook, private, threads, services.home, services.say))
                )
            elif hook.platform not in settings.channels:
                log.warning(
                    "The hook %s posts to %s, which is not set up. Its alerts are kept, but nobody is told "
                    "until you give that platform's credentials or change the hook's chat.",
                    hook.name,
                    hook.platform,
                )


async def _run_notifier(db: Database, notifier: AlertNotifier) -> None:
    awaits_delivery = True

    def on_delivery(_: Settled) -> None:
        if awaits_delivery:
            changed.set()

    with db.signals.watching(Rescheduled, Missed) as changed, db.signals.listening(Settled, on_delivery):
        while True:
            changed.clear()
            due_at, awaits_delivery = None, True
            try:
                upcoming = await db.run_with_retry(notifier.notify_due)
                due_at, awaits_delivery = upcoming.due_at, upcoming.awaits_delivery
            except Exception:
                log.exception("Cannot post the alerts of %s; it will be tried again", notifier.hook.name)
            await sleep_until(db, due_at, changed)
