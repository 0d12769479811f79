"""Empties the outbox: in order within a chat, split to fit, and recorded part by part."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from agent_core.home import Home
from agent_core.lanes import Lanes
from agent_core.redaction import Secrets
from agent_core.signals import Posted
from agent_core.store import outbox, rooms, runs
from agent_core.store.database import Database, Transaction
from agent_core.store.outbox import Outgoing
from bot.delivery.failures import Failures
from bot.delivery.progress import Progress
from bot.delivery.route import Route, place_of
from bot.texts import Texts
from channels.base import Channel
from channels.errors import BadMarkup, ChannelError, Moved, Passing, Permanent, Throttled
from channels.messages import Button, Place, Post
from channels.split import split

log = logging.getLogger(__name__)

FIRST_RETRY = 0.5  # seconds, doubled each time
LONGEST_RETRY = 15.0
PATIENCE = 7  # failures after which a file, or a mere tidying up, stops holding up its chat


class Sender:
    def __init__(
        self,
        db: Database,
        home: Home,
        routes: Mapping[str, Route],
        progress: Progress,
        say: Texts,
        secrets: Secrets,
    ) -> None:
        self._db, self._home, self._routes, self._progress, self._secrets = (
            db,
            home,
            routes,
            progress,
            secrets,
        )
        self._failures = Failures(say)
        self._tasks = asyncio.TaskGroup()
        self._lanes = Lanes(self._tasks, self._drain)
        self._closing = False

    async def serve(self) -> None:
        async with self._tasks:
            with self._db.signals.listening(Posted, self._wake):
                for waiting in await self._db.insist(outbox.backlog, list(self._routes)):
                    self._wake(waiting)
                await asyncio.Future()

    async def quiesce(self) -> None:
        """Start no more sends, and let those under way be recorded, so that a restart repeats none."""
        self._closing = True
        while any(route.sending for route in self._routes.values()):  # noqa: ASYNC110 - only at shutdown
            await asyncio.sleep(0.02)

    def _wake(self, signal: Posted) -> None:
        if signal.platform in self._routes:
            self._lanes.wake(signal)

    async def _drain(self, room: Posted) -> None:
        route, failures = self._routes[room.platform], 0
        while not self._closing and (row := await self._db.insist(outbox.next_for, room.room_id)):
            if (wait := max(row.not_before - time.time(), route.held_for(row.chat))) > 0:
                await asyncio.sleep(wait)
                continue
            try:
                await self._deliver(route, row, patient=failures < PATIENCE - 1)
                failures = 0
            except Throttled as error:
                route.hold(row.chat, error.seconds)
                await self._db.insist(outbox.postpone, row.id, error.seconds, str(error))
            except Moved as error:
                if not await self._db.insist(rooms.move, room.platform, row.chat, error.chat):
                    await self._db.insist(outbox.settle, row.id, str(error))
            except Passing as error:
                wait = min(FIRST_RETRY * 2 ** min(failures, 16), LONGEST_RETRY)
                failures += 1
                log.log(
                    logging.WARNING if failures == 1 else logging.DEBUG,
                    "Cannot send to %s yet: %s",
                    room.platform,
                    error,
                )
                await self._db.insist(outbox.postpone, row.id, wait, str(error))
            except Exception as error:
                log.exception("Cannot send to %s", room.platform)
                await self._db.insist(
                    self._failures.abandon, row, self._secrets.redact(str(error) or repr(error))
                )

    async def _deliver(self, route: Route, row: Outgoing, *, patient: bool) -> None:
        place = place_of(row.destination.address, row.chat)
        if row.uncertain:
            await _require_link(route.channel)
        if row.kind == "file":
            await self._deliver_file(route, place, row, patient=patient)
            return
        if row.kind == "chosen":
            with _tidying(patient):
                await route.channel.remove_buttons(place, row.destination.reply_to)
        run_id, live, is_draft = row.destination.run_id, None, False
        if row.kind == "closing" and run_id:
            live, is_draft = await self._progress.release(run_id)
            live = live or row.live_message

        parts = await self._split(route.channel, row.text)
        for number in range(row.parts_sent, len(parts)):
            last = number == len(parts) - 1
            post = Post(
                parts[number],
                key=f"{row.key}-{number}",
                reply_to=row.destination.reply_to if number == 0 else "",
                buttons=tuple(Button(*button) for button in row.buttons) if last else (),
            )
            async with self._sending(route):
                taken = (
                    live if live and is_draft and await _overwrite(route.channel, place, live, post) else None
                )
                if taken:
                    live = None
                else:
                    await self._send_part(route.channel, place, row, post, number)
                is_draft = False
                await self._db.insist(_confirm, row, number + 1, taken, done=last and not live)
            if last and not live:
                return
        if live:
            with _tidying(patient):
                await route.channel.delete(place, live)
        await self._db.insist(_confirm, row, len(parts), live, done=True)

    async def _send_part(
        self, channel: Channel, place: Place, row: Outgoing, post: Post, number: int
    ) -> None:
        try:
            try:
                await channel.send(place, post)
            except BadMarkup:
                await channel.send(place, replace(post, plain=True))
        except Permanent as error:
            await self._db.insist(self._failures.skip_part, row, number, post, error)
        except Passing as error:
            if not (error.uncertain and row.uncertain and number == row.parts_sent):
                await self._note_doubt(row, error)
                raise
            await self._db.insist(self._failures.skip_part, row, number, post, error)

    async def _deliver_file(self, route: Route, place: Place, row: Outgoing, *, patient: bool) -> None:
        channel, file = route.channel, self._home.snapshots / row.key
        size, limit = file.stat().st_size, channel.abilities.upload_limit
        if size > limit:
            await self._db.insist(self._failures.refuse_size, row, size, limit)
            return
        async with self._sending(route):
            try:
                await channel.send_file(place, file, row.text, key=row.key, reply_to=row.destination.reply_to)
            except Permanent as error:
                await self._db.insist(self._failures.give_up_file, row, error)
            except Passing as error:
                if error.uncertain and row.uncertain:
                    await self._db.insist(self._failures.give_up_file, row, error)
                    return
                await self._note_doubt(row, error)
                if patient:
                    raise
                # If this notice gets through, the fault is the file's. If not, it is an outage to sit out.
                await channel.send(place, await self._db.insist(self._failures.file_notice, row, error))
                await self._db.insist(outbox.settle, row.id, str(error))
            else:
                await self._db.insist(outbox.settle, row.id)

    async def _note_doubt(self, row: Outgoing, error: Passing) -> None:
        if error.uncertain:
            await self._db.insist(outbox.doubt, row.id)

    async def _split(self, channel: Channel, text: str) -> list[str]:
        abilities = channel.abilities
        parts = split(self._secrets.redact(text), abilities.text_limit, abilities.measure)
        return list(parts) if len(text) <= abilities.text_limit else await asyncio.to_thread(list, parts)

    @contextlib.asynccontextmanager
    async def _sending(self, route: Route) -> AsyncIterator[None]:
        if self._closing:
            await asyncio.Future()
        route.sending += 1
        try:
            yield
        finally:
            route.sending -= 1


async def _require_link(channel: Channel) -> None:
    """A send that may have arrived is repeated only once, so that repeat is not spent on a dead link."""
    try:
        await channel.check()
    except Permanent as error:
        raise Passing(str(error)) from error


async def _overwrite(channel: Channel, place: Place, draft: str, post: Post) -> bool:
    try:
        await channel.edit(place, draft, post)
    except Permanent:  # it is gone, or will not take this markup
        return False
    return True


def _tidying(patient: bool) -> contextlib.suppress:
    return contextlib.suppress(Permanent if patient else ChannelError)


def _confirm(tx: Transaction, row: Outgoing, parts: int, live: str | None, *, done: bool) -> None:
    """`live` is the run's live message, if it has just been deleted or made the answer."""
    if live and row.destination.run_id:
        runs.clear_live_message(tx, row.destination.run_id, live)
    if done:
        outbox.settle(tx, row.id)
    else:
        outbox.confirm_parts(tx, row.id, parts)
