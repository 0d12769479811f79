"""Empties the outbox in order within each chat, and decides when what failed is tried again."""

import asyncio
import logging
from collections.abc import Mapping

from agent_core.common.data_folder import DataFolder
from agent_core.common.keyed_tasks import KeyedTasks
from agent_core.common.redaction import SecretRedactor
from agent_core.common.signals import Missed, Posted
from agent_core.db.database import Database, StoreError
from agent_core.outbox import outbox
from agent_core.outbox.outbox import OutboxMessage
from bot.common.texts import Texts
from bot.delivery.attempt import DeliveryAttempt
from bot.delivery.failures import FailureReporter
from bot.delivery.limited_channel import RateLimitedChannel
from bot.delivery.posts import compose
from bot.delivery.progress import ProgressReporter
from channels.errors import ChatMovedError, RateLimitError, TransientError

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5  # seconds, doubled each time
MAX_RETRY_SECONDS = 15.0
MAX_BLOCKING_ATTEMPTS = 7  # tries after which a file, or a mere tidying up, stops holding up its chat


class OutboxSender:
    def __init__(
        self,
        db: Database,
        home: DataFolder,
        routes: Mapping[str, RateLimitedChannel],
        progress: ProgressReporter,
        say: Texts,
        secrets: SecretRedactor,
    ) -> None:
        self._db, self._home, self._routes = db, home, routes
        self._progress, self._secrets, self._failures = progress, secrets, FailureReporter(say)
        self._tasks = asyncio.TaskGroup()
        self._lanes = KeyedTasks(self._tasks, self._drain)

    async def serve(self) -> None:
        async with self._tasks:
            with self._db.signals.listening(Posted, self._wake), self._db.signals.watching(Missed) as missed:
                while True:
                    for waiting in await self._db.run_with_retry(outbox.pending_rooms, list(self._routes)):
                        self._wake(waiting)
                    await missed.wait()
                    missed.clear()

    async def quiesce(self) -> None:
        """Start no more sends, and let those under way be recorded, so that a restart repeats none."""
        await asyncio.gather(*(route.quiesce() for route in self._routes.values()))

    def _wake(self, signal: Posted) -> None:
        if signal.platform in self._routes:
            self._lanes.wake(signal)

    async def _drain(self, room: Posted) -> None:
        route, stuck_at, tries = self._routes[room.platform], None, 0
        while row := await self._next(room):
            if (wait := max(row.not_before - self._db.now(), route.retry_after_seconds(row.chat))) > 0:
                await asyncio.sleep(wait)
                continue
            tries = tries + 1 if stuck_at == (row.id, row.parts_sent) else 1
            stuck_at = (row.id, row.parts_sent)
            if await self._try(route, row, tries) and not row.followed:
                return  # a row that was posted meanwhile has woken the lane again

    async def _next(self, room: Posted) -> OutboxMessage | None:
        try:
            return await self._db.read(outbox.next_for, room.room_id)
        except StoreError:
            return await self._db.run_with_retry(outbox.next_for, room.room_id)

    async def _try(self, route: RateLimitedChannel, row: OutboxMessage, tries: int) -> bool:
        """Whether it went without an error."""
        try:
            await self._deliver(route, row, patient=tries < MAX_BLOCKING_ATTEMPTS)
            return True
        except RateLimitError as error:
            route.hold(row.chat, error)
            await self._db.run_with_retry(outbox.postpone, row.id, error.seconds, str(error))
        except ChatMovedError as error:
            await self._db.run_with_retry(outbox.move_to_chat, row, error.chat)
        except TransientError as error:
            level = logging.WARNING if tries == 1 else logging.DEBUG
            log.log(level, "Cannot send to %s yet: %s", route.channel.name, error)
            wait = min(FIRST_RETRY_SECONDS * 2 ** min(tries - 1, 16), MAX_RETRY_SECONDS)
            await self._db.run_with_retry(outbox.postpone, row.id, wait, str(error))
        except Exception as error:
            log.exception("Cannot send to %s", route.channel.name)
            await self._db.run_with_retry(self._failures.abandon, row, error)
        return False

    async def _deliver(self, route: RateLimitedChannel, row: OutboxMessage, *, patient: bool) -> None:
        if row.uncertain:  # its one repeat is not to be spent on a dead link
            await route.require_connection()
        attempt = DeliveryAttempt(self._db, route, self._failures, row, patient=patient)
        if row.kind == "file":
            await attempt.upload(self._home.snapshots / row.snapshot)
            return
        abilities, text = route.channel.capabilities, self._secrets.redact(row.text)
        if len(text) <= abilities.text_limit:
            posts = compose(row, text, abilities)
        else:
            posts = await asyncio.to_thread(compose, row, text, abilities)
        if row.kind == "root":
            await attempt.open_thread(posts[0])
        else:
            await attempt.say(posts, await self._progress.release(row) if row.kind == "closing" else None)
            if row.kind == "closing" and posts:
                self._progress.note_answer_sent(row)
