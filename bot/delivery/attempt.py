"""One try at one outbox row. It returns with the row settled, or raises the reason to try again."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from agent_core.db.database import Database, Transaction
from agent_core.outbox import outbox
from agent_core.outbox.outbox import OutboxMessage
from bot.delivery.failures import FailureReporter
from bot.delivery.limited_channel import RateLimitedChannel, place_of
from bot.delivery.live_message import LiveMessage
from channels.errors import ChannelError, MarkupError, PermanentError, ReplyTargetError, TransientError
from channels.messages import OutboundMessage, Place

T = TypeVar("T")


class DeliveryAttempt:
    """Unless `patient`, a file or a mere tidying up is given up if the platform is otherwise working."""

    def __init__(
        self,
        db: Database,
        route: RateLimitedChannel,
        failures: FailureReporter,
        row: OutboxMessage,
        *,
        patient: bool,
    ) -> None:
        self._db, self._route, self._failures = db, route, failures
        self._row, self._patient = row, patient
        self._channel, self._place = route.channel, place_of(row.destination.address, row.chat)
        self._is_repeat = row.uncertain

    async def say(self, parts: Sequence[OutboundMessage], live: LiveMessage | None) -> None:
        """Send the parts that are left. A draft becomes the first, and any other live message is cleared."""
        row, numbers = self._row, range(self._row.parts_sent, len(parts))
        if row.kind == "chosen" and row.destination.reply_to:
            await self._tidy(self._channel.remove_buttons(self._place, row.destination.reply_to))
        for number in numbers:
            post, spent, message_id = parts[number], None, ""
            async with self._route.speaking(self._place):
                if live and live.is_draft and number == 0 and await self._overwrite(live, post):
                    spent, live = live, None
                elif isinstance(sent := await self._outcome(self._send(post)), ChannelError):
                    await self._db.run_with_retry(self._failures.skip_part, row, number, post, sent)
                else:
                    message_id = sent
                done = number == numbers[-1] and not live
                await self._db.run_with_retry(_record, row, number + 1, spent, message_id, done=done)
        if live:
            await self._tidy(live.clear(self._channel, self._place))
        if live or not numbers:
            await self._db.run_with_retry(_record, row, len(parts), live, "", done=True)

    async def open_thread(self, root: OutboundMessage) -> None:
        """Its reply handle is kept for the notice, if the chat will not take it."""
        async with self._route.speaking(self._place):
            sent = await self._outcome(self._send(replace(root, reply_to="")))
            if isinstance(sent, ChannelError):
                await self._db.run_with_retry(self._failures.give_up_thread, self._row, sent)
            else:
                await self._db.run_with_retry(outbox.open_thread, self._row, sent)

    async def upload(self, snapshot: Path) -> None:
        row, limit = self._row, self._channel.capabilities.upload_limit
        if (size := (await asyncio.to_thread(snapshot.stat)).st_size) > limit:
            await self._db.run_with_retry(self._failures.reject_too_large, row, size, limit)
            return

        async def send(place: Place, reply_to: str) -> None:
            await self._channel.send_file(place, snapshot, row.text, key=row.key, reply_to=reply_to)

        async with self._route.speaking(self._place):
            try:
                refusal = await self._outcome(self._somewhere(send, row.destination.reply_to))
            except TransientError as error:
                if self._patient:
                    raise
                await self._give_up_unless_down(error)
                return
            if refusal:
                await self._db.run_with_retry(self._failures.give_up_file, row, refusal)
            else:
                await self._db.run_with_retry(outbox.finish, row.id)

    async def _give_up_unless_down(self, error: TransientError) -> None:
        """If a notice gets through, the fault is the file's. If not, it is an outage to sit out."""
        try:
            notice = await self._db.run_with_retry(self._failures.file_notice, self._row, error)
            if self._channel.capabilities.buttons_per_card:  # a card would cut the words short
                await self._send(replace(notice, buttons=()))
            await self._send(notice)
        except (TransientError, PermanentError) as failure:
            if isinstance(failure, TransientError) and not failure.uncertain:
                raise
            await self._db.run_with_retry(self._failures.give_up_file, self._row, error)
        else:
            await self._db.run_with_retry(outbox.finish, self._row.id, str(error))

    async def _outcome(self, send: Awaitable[T]) -> T | ChannelError:
        """Its result, or why it is given up. A send that may have arrived is repeated once."""
        is_repeat, self._is_repeat = self._is_repeat, False
        try:
            return await send
        except PermanentError as error:
            return error
        except TransientError as error:
            if error.uncertain and is_repeat:
                return error
            if error.uncertain:
                await self._db.run_with_retry(outbox.mark_uncertain, self._row.id)
            raise

    async def _send(self, post: OutboundMessage) -> str:
        async def send(place: Place, reply_to: str) -> str:
            try:
                return await self._channel.send(place, replace(post, reply_to=reply_to))
            except MarkupError:
                return await self._channel.send(place, replace(post, reply_to=reply_to, plain=True))

        return await self._somewhere(send, post.reply_to)

    async def _somewhere(self, send: Callable[[Place, str], Awaitable[T]], reply_to: str) -> T:
        """As a reply; or, if that message is gone, in its thread; or, if that is gone too, in the chat."""
        *nearer, chat = dict.fromkeys(
            [(self._place, reply_to), (self._place, ""), (replace(self._place, thread=""), "")]
        )
        for target in nearer:
            with contextlib.suppress(ReplyTargetError):
                return await send(*target)
        return await send(*chat)

    async def _overwrite(self, draft: LiveMessage, post: OutboundMessage) -> bool:
        try:
            await self._channel.edit(self._place, draft.id, post)
        except PermanentError:  # it is gone, or will not take this markup
            return False
        return True

    async def _tidy(self, call: Awaitable[None]) -> None:
        try:
            await call
        except PermanentError:
            pass
        except TransientError:
            if self._patient:
                raise
            await self._route.require_connection()


def _record(
    tx: Transaction, row: OutboxMessage, parts: int, spent: LiveMessage | None, message_id: str, *, done: bool
) -> None:
    """`spent` is the run's live message, if it has just been deleted or made the answer."""
    if spent:
        spent.forget(tx)
    if message_id and row.kind != "closing":  # nothing of ours refers to an answer
        outbox.set_message_id(tx, row.id, message_id)
    if done:
        outbox.finish(tx, row.id)
    else:
        outbox.confirm_parts(tx, row.id, parts)
