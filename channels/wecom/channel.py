"""The WeCom adapter. Everything but downloads goes over the one socket that a bot may have."""

import asyncio
import logging
import re
import secrets
from pathlib import Path

from channels.base import Abilities, Channel, Listener, Rate
from channels.errors import NoTarget, Passing, Permanent
from channels.messages import Attachment, Click, Inbound, Place, Post
from channels.network import CALL_SECONDS, Network
from channels.wecom import media
from channels.wecom.connection import Connection, Json, Refused
from channels.wecom.handles import Handle
from channels.wecom.inbound import translate
from channels.wecom.markup import CARD_BUTTONS, TEXT_LIMIT, button_card, content, measure, spent_card

log = logging.getLogger(__name__)

STREAM_SECONDS = 330.0  # WeCom ends a stream after six minutes, and may then confirm what it does not show
CLICK_SECONDS = 5.0
MOST_HELD = 10_000  # messages that wait to be stored

_GROUP = re.compile(r"wr[\w-]{24,}")
_UNKNOWN_CHAT = 93006
_RATES = (Rate(30, 60), Rate(1000, 3600))


class WeComChannel(Channel):
    name = "wecom"
    abilities = Abilities(
        text_limit=TEXT_LIMIT,
        measure=measure,
        upload_limit=media.UPLOAD_LIMIT,
        download_limit=media.DOWNLOAD_LIMIT,
        edit_interval=1.0,
        group_edit_interval=2.0,
        live_rate=15.0,
        private_rates=_RATES,
        group_rates=_RATES,
        live_life=270.0,
        deletes=False,
        shows_typing=False,
        replies_quote=False,  # a reply is the surer way: pushes to groups are reported to fail at times
        card_buttons=CARD_BUTTONS,
        exclusive=True,
    )

    def __init__(
        self,
        bot_id: str,
        bot_secret: str,
        ws_url: str = "wss://openws.work.weixin.qq.com",
        bot_name: str = "",
        proxy: str = "",
    ) -> None:
        self._bot_id, self._secret, self._url = bot_id, bot_secret, ws_url
        self._network, self._name = Network("WeCom", proxy), bot_name
        self._connection: Connection | None = None
        self._listening = False
        self._clicks: dict[str, Handle] = {}  # the latest on each card, while it can still change the card
        self._held: list[Inbound] = []
        self._news = asyncio.Event()
        self._connecting, self._upload_turn = asyncio.Lock(), asyncio.Lock()
        self._uploaded: dict[str, Json] = {}  # by key, until the file has been posted

    def is_private(self, chat: str) -> bool:
        """A private chat goes by its user's id."""
        return not _GROUP.fullmatch(chat)

    async def check(self) -> str:
        """Returns the bot's id, since WeCom does not tell its name."""
        if self._listening:
            await self._link().call("ping")
        else:
            async with self._connecting:  # or this would evict a `listen` that starts meanwhile
                await (await self._connect()).close()
        return self._bot_id

    async def listen(self, listener: Listener) -> None:
        """If the listener fails, the socket stays open for the next call: WeCom repeats nothing."""
        self._listening = True
        async with self._connecting:
            connection = self._connection = self._connection or await self._connect()
        try:
            while True:
                self._news.clear()
                while batch := self._held[:]:
                    await listener.receive(batch)
                    del self._held[: len(batch)]
                if connection.failure:
                    await self._disconnect()
                    raise connection.failure
                listener.connected()
                await self._news.wait()
        except asyncio.CancelledError:
            await self._disconnect()
            raise

    async def download(self, attachment: Attachment, target: Path) -> str:
        return await media.download(self._network, attachment, target)

    async def send(self, place: Place, post: Post) -> str:
        _require_answerable(post.reply_to)
        name = secrets.token_hex(12)
        if post.live:
            if not post.reply_to:
                raise Permanent("WeCom shows a live message only as a reply to a user's message")
            stream = Handle(name, post.reply_to)
            await self._write(stream, post)
            return str(stream)
        if post.buttons:
            kind, body = "template_card", button_card(name, post)
        else:
            kind, body = "markdown", {"content": content(post)}
        await self._post(place, post.reply_to, {"msgtype": kind, kind: body})
        return str(Handle(name))  # WeCom gives none

    async def send_file(self, place: Place, file: Path, name: str, *, key: str, reply_to: str) -> None:
        _require_answerable(reply_to)
        body = self._uploaded.get(key) or await media.upload(self._link(), self._upload_turn, file, name)
        if key:
            self._uploaded[key] = body
        try:
            await self._post(place, reply_to, body)
        except Refused:  # the upload may have expired
            self._uploaded.pop(key, None)
            raise
        self._uploaded.pop(key, None)

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        stream = Handle.read(message_id)
        if not (stream and stream.req_id) or stream.age > STREAM_SECONDS or post.buttons:
            raise Permanent("WeCom can change only the text of a live message, and only for a few minutes")
        await self._write(stream, post)

    async def remove_buttons(self, place: Place, message_id: str) -> None:
        named = Handle.read(message_id)
        card = self._clicks.get(named.name) if named else None
        if not card or card.age > CLICK_SECONDS:
            raise Permanent(f"WeCom can change a card only within {CLICK_SECONDS:g} s of a click")
        body = {"response_type": "update_template_card", "template_card": spent_card(card.name)}
        await self._link().respond("aibot_respond_update_msg", card.req_id, body)

    async def close(self) -> None:
        await self._disconnect()
        await self._network.close()

    async def _connect(self) -> Connection:
        with self._network.classified():
            async with asyncio.timeout(CALL_SECONDS):
                socket = await self._network.session(self._url).ws_connect(self._url)
        connection = Connection(socket, self._hold, self._news.set)
        try:
            await connection.call("aibot_subscribe", {"bot_id": self._bot_id, "secret": self._secret})
        except BaseException as error:
            await connection.close()
            if isinstance(error, Refused):
                raise Passing(
                    f"WeCom refused the bot's credentials (code {error.code}). Set WECOM_BOT_ID and "
                    "WECOM_BOT_SECRET to those on the bot's page, in API mode with a long connection"
                ) from None
            raise
        return connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _link(self) -> Connection:
        if not self._connection:
            raise Passing("the bot is not connected to WeCom")
        return self._connection

    def _hold(self, frame: Json) -> None:
        if len(self._held) >= MOST_HELD:
            log.error("Dropped a WeCom message: %d others are still waiting to be stored", MOST_HELD)
        elif item := translate(frame, self._name):
            if isinstance(item, Click) and (card := Handle.read(item.id)):
                recent = {name: click for name, click in self._clicks.items() if click.age <= CLICK_SECONDS}
                self._clicks = recent | {card.name: card}
            self._held.append(item)
            self._news.set()

    async def _post(self, place: Place, reply_to: str, body: Json) -> None:
        if reply_to:
            await self._link().respond("aibot_respond_msg", reply_to, body)
            return
        to = {"chatid": place.chat, "chat_type": 1 if place.private else 2}
        try:
            await self._link().call("aibot_send_msg", to | body)
        except Refused as error:
            if error.code == _UNKNOWN_CHAT:
                raise Refused(
                    error.code, "check the chat's id, and have somebody there write to the bot"
                ) from None
            raise

    async def _write(self, stream: Handle, post: Post) -> None:
        frame = {"id": stream.name, "finish": not post.live, "content": content(post)}
        await self._link().respond("aibot_respond_msg", stream.req_id, {"msgtype": "stream", "stream": frame})


def _require_answerable(reply_to: str) -> None:
    if Handle.read(reply_to):
        raise NoTarget("WeCom takes no reply to a click, or to the bot's own message")
