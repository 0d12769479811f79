"""Keeps one live message for each slow run: its plan and step, or its answer as it is written.

No answer depends on any of it. A run that ends quickly costs a timer and no call.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agent_core.common.events import Ended, Parked, Plan, Queued, Started, Step, Subtask
from agent_core.common.redaction import SecretRedactor
from agent_core.common.signals import Missed, RunEvent
from agent_core.db.database import Database, Transaction
from agent_core.identity import rooms
from agent_core.outbox import outbox
from agent_core.outbox.outbox import OutboxMessage
from agent_core.runs import event_log, runs
from agent_core.runs.runs import Run, RunKind
from bot.common.texts import Texts
from bot.delivery.limited_channel import RateLimitedChannel, place_of
from bot.delivery.live_message import LiveMessage
from bot.delivery.progress_text import ProgressView
from channels.errors import ChannelError, ChatMovedError, PermanentError, RateLimitError, TransientError
from channels.messages import OutboundMessage, Place
from channels.split import split

log = logging.getLogger(__name__)

FIRST_UPDATE_SECONDS = 1.5  # seconds
FIRST_TOOL_UPDATE_SECONDS = 0.4
TICK_SECONDS = 0.5
TYPING_INTERVAL_SECONDS = 4.5
MAX_REUSE_AGE_SECONDS = (
    60.0  # an answer is not written into an older message, which would be out of sight and notify nobody
)
DRAFT_WAIT_SECONDS = 1.0


@dataclass
class _Live:
    view: ProgressView = field(default_factory=ProgressView)
    timer: asyncio.TimerHandle | None = None  # until the first sign of life
    ended: bool = False
    message: LiveMessage | None = None
    stands_at: rooms.Address | None = None  # None once another answer has gone below it
    may_send: bool = True
    sent_at: float = -math.inf  # so a message from before a restart counts as old
    typed_at: float = -TYPING_INTERVAL_SECONDS
    shown: str = ""
    is_draft: bool = False
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)


class ProgressReporter:
    def __init__(
        self, db: Database, routes: Mapping[str, RateLimitedChannel], say: Texts, secrets: SecretRedactor
    ) -> None:
        self._db, self._routes, self._say, self._secrets = db, routes, say, secrets
        self._runs: dict[int, _Live] = {}
        self._due: asyncio.Queue[tuple[int, _Live]] = asyncio.Queue()

    async def serve(self) -> None:
        with self._db.signals.listening(RunEvent, self._notice):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._catch_up())
                while True:
                    tasks.create_task(self._show(*await self._due.get()))

    async def release(self, closing: OutboxMessage) -> LiveMessage | None:
        """Give up the message of the run that this row ends, if it has one in the row's chat."""
        run_id = closing.destination.run_id or 0
        abilities = self._routes[closing.destination.address.platform].channel.capabilities
        if closing.run_state in ("queued", "running"):  # it was parked, and is at work again already
            return None
        message = LiveMessage.read(run_id, closing.chat, closing.live_message)
        if live := self._runs.pop(run_id, None):
            live.ended = True
            if live.is_draft or not abilities.can_delete:  # an edit under way could land on top of the last
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(DRAFT_WAIT_SECONDS), live.calling:
                        pass
            if live.message and live.message.chat == closing.chat:
                age = time.monotonic() - live.sent_at
                suits = bool(live.stands_at) and (
                    live.is_draft or (age < MAX_REUSE_AGE_SECONDS and not abilities.can_delete)
                )
                message = replace(
                    live.message,
                    is_draft=suits and age <= abilities.live_edit_seconds and not live.calling.locked(),
                )
        key = "progress.parked" if closing.run_state == "waiting" else "progress.over"
        return message and replace(message, final_text=self._say(closing.destination.language, key))

    async def _catch_up(self) -> None:
        """With runs that began or ended in another process, if word of that was lost."""
        with self._db.signals.watching(Missed) as missed:
            while await missed.wait():
                missed.clear()
                known = dict(self._runs)
                unfinished = {
                    run.id: run for run in await self._db.run_with_retry(runs.unfinished_on, [*self._routes])
                }
                for run_id in known.keys() - unfinished.keys():
                    known[run_id].ended = True
                for run in unfinished.values():
                    if run.id not in known or self._runs.get(run.id) is known[run.id]:
                        self._notice(RunEvent(run.id, Started() if run.state == "running" else Queued()))

    def note_answer_sent(self, answer: OutboxMessage) -> None:
        """A later answer, written into a message that is there already, would stand above this one."""
        for live in self._runs.values():
            if live.stands_at and live.stands_at == answer.destination.address:
                live.stands_at = None

    def _notice(self, signal: RunEvent) -> None:
        run_id, event = signal.run_id, signal.event
        live = self._runs.get(run_id)
        if isinstance(event, Ended | Parked):
            if live:
                live.ended = True
                if live.timer:
                    live.timer.cancel()
            return
        if live is None or live.ended:
            live = self._runs[run_id] = _Live()
            self._begin_after(FIRST_UPDATE_SECONDS, run_id, live)
        if isinstance(event, Step) and live.timer and live.view.activity is None:
            live.timer.cancel()
            self._begin_after(FIRST_TOOL_UPDATE_SECONDS, run_id, live)
        live.view.apply(event)

    def _begin_after(self, seconds: float, run_id: int, live: _Live) -> None:
        def begin() -> None:
            live.timer = None
            self._due.put_nowait((run_id, live))

        live.timer = asyncio.get_running_loop().call_later(seconds, begin)

    async def _show(self, run_id: int, live: _Live) -> None:
        try:
            run, standing = await self._db.run_with_retry(_recall, run_id)
            if (
                run.state not in ("queued", "running")
                or run.conversation.address.platform not in self._routes
            ):
                if self._runs.get(run_id) is live:  # the word came late, or is for another process
                    del self._runs[run_id]
                return
            live.view.started |= run.state == "running"
            if run.kind in (
                RunKind.SCHEDULE,
                RunKind.ALERT,
            ):  # nobody is waiting, and it may have nothing to say
                return
            for event in standing:
                live.view.apply(event)
            while rooms.has_placeholder_thread(run.conversation.address) and not live.ended:
                await asyncio.sleep(TICK_SECONDS)
                run = await self._db.run_with_retry(runs.get, run_id)
            live.message = LiveMessage.read(run_id, run.chat, run.live_message)
            route = self._routes[run.conversation.address.platform]
            while not live.ended:
                try:
                    async with live.calling:
                        await self._update(run, live, route, place_of(run.conversation.address, run.chat))
                except RateLimitError as error:
                    route.hold(run.chat, error)
                except ChatMovedError as error:
                    live.message, live.shown = None, ""
                    await self._db.run_with_retry(rooms.move, route.channel.name, run.chat, error.chat)
                    run = replace(run, chat=error.chat, reply_to="")
                except ChannelError as error:
                    live.is_draft = False  # what the message shows is unknown
                    log.debug("Cannot show the progress of run %d: %s", run_id, error)
                await asyncio.sleep(TICK_SECONDS)
        except Exception:
            log.exception("Cannot show the progress of run %d", run_id)

    async def _update(self, run: Run, live: _Live, route: RateLimitedChannel, place: Place) -> None:
        view, channel, now = live.view, route.channel, time.monotonic()
        drafting = view.has_draft()
        if live.message and now - live.sent_at > channel.capabilities.live_edit_seconds:
            if route.try_acquire_live_update(place):
                live.may_send = False
                await self._retire(
                    live, live.message, route, place, self._say(run.speaker.language, "progress.long")
                )
            return
        types = channel.capabilities.shows_typing
        if not (live.message or (live.may_send and (drafting or view.has_news() or not types))):
            if (
                types
                and not view.deltas
                and now - live.typed_at >= TYPING_INTERVAL_SECONDS
                and route.try_acquire_live_update(place)
            ):
                live.typed_at = now
                await channel.show_typing(place)
            return
        text = "".join(view.deltas) if drafting else view.status(self._say, run.speaker.language)
        if text == live.shown or not route.try_acquire_live_update(place):
            return
        limit, measure = channel.capabilities.text_limit, channel.capabilities.measure
        if not (parts := list(split(self._secrets.redact(text)[-3 * limit :], limit, measure))):
            return
        post = OutboundMessage(parts[-1], reply_to=run.reply_to, live=True)
        if live.message and drafting and not live.is_draft and now - live.sent_at >= MAX_REUSE_AGE_SECONDS:
            await self._retire(
                live, live.message, route, place, self._say(run.speaker.language, "progress.over")
            )
        live.is_draft = drafting
        try:
            if live.message:
                await channel.edit(place, live.message.id, post)
            else:
                await self._send(run, live, route, place, post)
        except PermanentError:  # somebody deleted it, perhaps: the same call is not made again
            live.is_draft = False
        live.shown = text

    async def _retire(
        self, live: _Live, message: LiveMessage, route: RateLimitedChannel, place: Place, words: str
    ) -> None:
        with contextlib.suppress(PermanentError):
            await replace(message, final_text=words).clear(route.channel, place)
        live.message, live.is_draft = None, False
        await self._db.run_with_retry(message.forget)

    async def _send(
        self, run: Run, live: _Live, route: RateLimitedChannel, place: Place, post: OutboundMessage
    ) -> None:
        async with route.speaking(place):  # a message whose id is not stored would stay for ever
            live.stands_at = run.conversation.address
            try:
                message = LiveMessage(run.id, place.chat, await route.channel.send(place, post))
            except TransientError as error:
                live.may_send = not error.uncertain  # one may be there already
                raise
            except PermanentError:
                live.may_send = False
                raise
            live.message, live.sent_at = message, time.monotonic()
            await self._db.run_with_retry(_keep, run, message)


def _recall(tx: Transaction, run_id: int) -> tuple[Run, list[Plan | Subtask]]:
    """After a restart, the run may have a message and a plan already."""
    return runs.get(tx, run_id), event_log.progress_events(tx, run_id)


def _keep(tx: Transaction, run: Run, message: LiveMessage) -> None:
    message.keep(tx)
    if runs.get(tx, run.id).state in ("waiting", "ended"):  # its own closing row may have gone
        outbox.post(tx, run.destination, "", kind="closing")
