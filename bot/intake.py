"""What arrives is judged, stored, and made a command or a request, all in one transaction."""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict

from agent_core.messages import Piece
from agent_core.redaction import Secrets
from agent_core.roles import Role
from agent_core.runs import requests
from agent_core.store import actions, inbox, outbox, people, rooms
from agent_core.store.database import Database, StoreError, Transaction
from agent_core.store.outbox import Destination
from agent_core.store.rooms import Address
from agent_core.store.runs import Speaker
from bot import commands
from bot.access import REFUSAL_INTERVAL, Access
from bot.attachments import Fetcher
from bot.texts import Texts
from channels.base import Channel
from channels.messages import Click, Inbound, Message, Move, Quote

log = logging.getLogger(__name__)

LONGEST_TEXT = 200_000
MOST_FILES = 50
QUOTED_CHARS = 8_000


class Intake:
    def __init__(
        self,
        db: Database,
        access: Access,
        fetcher: Fetcher,
        overview: commands.Overview,
        say: Texts,
        secrets: Secrets,
    ) -> None:
        self._db, self._access, self._fetcher = db, access, fetcher
        self._overview, self._say, self._secrets = overview, say, secrets

    async def receive(self, channel: Channel, batch: Sequence[Inbound]) -> None:
        """Raises StoreError unless all of it is on disk, so that the platform will offer it again."""
        await asyncio.gather(*(self._receive(channel, item) for item in batch))

    async def _receive(self, channel: Channel, item: Inbound) -> None:
        if isinstance(item, Move):
            await self._db.run(rooms.move, channel.name, item.old_chat, item.new_chat)
            return
        try:
            if fetch := await self._db.run(self._accept, channel, item):
                self._fetcher.start(fetch)
        except StoreError:
            raise
        except Exception:
            log.exception("Cannot take in a message from %s", channel.name)
            await self._db.run(self._apologise, channel, item)

    def _accept(self, tx: Transaction, channel: Channel, item: Message | Click) -> inbox.Fetch | None:
        overheard = isinstance(item, Message) and not item.addressed
        if overheard and not self._continues_request(tx, channel, item):
            return None
        if inbox.seen(tx, channel.name, item.key):
            return None
        person, role = self._access.identify(tx, channel, item.author)
        to = Destination(_locate(tx, channel, item), item.id, person.language)
        if role is None:
            self._meet_stranger(tx, item, person.id, to)
            return None
        speaker = Speaker(person.id, person.name, person.language, role)
        if isinstance(item, Click):
            self._click(tx, item, speaker, to)
            return None
        text = self._secrets.redact(item.text)
        if not overheard and (parsed := commands.parse(text or ("" if _has_content(item) else "/help"))):
            inbox.mark_seen(tx, channel.name, item.key)
            conversation = rooms.current_conversation(tx, to.address)
            call = commands.Invocation(tx, conversation, speaker, item, *parsed, self._overview, self._say)
            if answer := commands.dispatch(call):
                outbox.post(tx, to, answer)
            return None
        return self._request(tx, item, text, speaker, to)

    def _continues_request(self, tx: Transaction, channel: Channel, item: Message | Click) -> bool:
        """In a group, only the first piece of an album or a paste mentions the bot."""
        conversation_id = rooms.find_conversation(tx, channel.name, item.place.chat, item.place.thread)
        person_id = people.find(tx, channel.name, item.author.id)
        return bool(conversation_id and person_id and requests.expects_more(tx, conversation_id, person_id))

    def _meet_stranger(self, tx: Transaction, item: Message | Click, person_id: int, to: Destination) -> None:
        """Nothing that they sent is stored."""
        platform, user_id, unclaimed = to.address.platform, item.author.id, self._access.unclaimed(tx)
        if unclaimed and item.place.private and isinstance(item, Message) and self._access.is_code(item.text):
            people.grant(tx, person_id, Role.admin)
            inbox.mark_seen(tx, platform, item.key)
            outbox.post(tx, to, self._say(to.language, "access.paired"))
            log.info("%s:%s sent the one-time code, and is now an admin", platform, user_id)
        elif people.note_refusal(tx, person_id, REFUSAL_INTERVAL):
            account, setting = f"{platform}:{user_id}", f"{platform.upper()}_ALLOWED_USERS"
            text = self._say(to.language, "access.refused", account=account, user=user_id, setting=setting)
            outbox.post(tx, to, f"{text} {self._say(to.language, 'access.claim')}" if unclaimed else text)
            log.info("Refused %s. To admit them, add %s to %s", account, user_id, setting)

    def _request(
        self, tx: Transaction, message: Message, text: str, speaker: Speaker, to: Destination
    ) -> inbox.Fetch | None:
        if len(text) > LONGEST_TEXT or len(message.attachments) > MOST_FILES:
            self._decline(tx, message, to, "intake.too_large", chars=f"{LONGEST_TEXT:,}", files=MOST_FILES)
            return None
        notes = [self._secrets.redact(_quoted(quote)) for quote in message.quotes]
        if message.unreadable:
            if not text and not message.attachments:
                self._decline(tx, message, to, "intake.unreadable")
                return None
            notes.append("[Part of this message was of a kind that cannot be read.]")
        conversation = rooms.current_conversation(tx, to.address)
        attachments = [asdict(attachment) for attachment in message.attachments]
        try:
            receipt = requests.submit(
                tx,
                conversation,
                speaker,
                Piece(text, message.cut, notes),
                key=message.key,
                reply_to=message.id,
                attachments=attachments,
                more_follows=message.in_album or message.cut,
            )
        except requests.TooManyWaiting:
            self._decline(tx, message, to, "intake.too_many", count=requests.MOST_WAITING)
            return None
        if receipt.interjected:
            outbox.post(tx, to, self._say(to.language, "intake.noted"))
        return (
            inbox.Fetch(receipt.inbox_id, to.address.platform, conversation.id, attachments)
            if attachments
            else None
        )

    def _click(self, tx: Transaction, click: Click, speaker: Speaker, to: Destination) -> None:
        action = actions.find(tx, click.action, to.address.room_id)
        if action is None:
            self._decline(tx, click, to, "button.stale")
        elif action.person_id not in (None, speaker.id):
            self._decline(tx, click, to, "button.not_yours", name=speaker.name)
        elif action.kind == "resend":
            actions.use_up(tx, action)
            inbox.mark_seen(tx, to.address.platform, click.key)
            outbox.post(
                tx,
                to,
                "" if outbox.revive(tx, action.value) else self._say(to.language, "button.stale"),
                kind="chosen",
            )
        else:
            actions.use_up(tx, action)
            outbox.post(tx, to, self._say(to.language, "button.chosen", choice=action.value), kind="chosen")
            # Never read as a command: the model wrote this option.
            self._request(
                tx, Message(click.key, click.id, click.place, click.author), action.value, speaker, to
            )

    def _decline(
        self, tx: Transaction, item: Message | Click, to: Destination, key: str, **values: object
    ) -> None:
        inbox.mark_seen(tx, to.address.platform, item.key)
        outbox.post(tx, to, self._say(to.language, key, **values))

    def _apologise(self, tx: Transaction, channel: Channel, item: Message | Click) -> None:
        if isinstance(item, Click) or item.addressed:
            self._decline(
                tx,
                item,
                Destination(_locate(tx, channel, item), item.id, item.author.language),
                "intake.error",
            )


def _locate(tx: Transaction, channel: Channel, item: Message | Click) -> Address:
    return rooms.locate(tx, channel.name, item.place.chat, item.place.thread, private=item.place.private)


def _has_content(message: Message) -> bool:
    return bool(message.attachments or message.quotes or message.unreadable)


def _quoted(quote: Quote) -> str:
    text = quote.text if len(quote.text) <= QUOTED_CHARS else f"{quote.text[:QUOTED_CHARS]} [cut]"
    lines = [f"[Quoting {json.dumps(quote.author, ensure_ascii=False)}:]"]
    lines += (f"> {line}" for line in (*text.splitlines(), *(f"(file: {name})" for name in quote.file_names)))
    return "\n".join(lines)
